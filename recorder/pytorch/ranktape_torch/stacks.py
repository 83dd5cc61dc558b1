"""Turns on Python stacks for all threads, so that each record names a line of the user's script.

The native code in recorder/pytorch/stacks.cc and the preload library reads the frames.
"""

import atexit
import ctypes
import sys

from ranktape_torch import guard, native, taps


@native.once
def follow_threads() -> None:
    """The recorder reads the main thread's frames by itself. This adds those of the others."""
    start = native.recorder.ranktape_start_python_stacks
    start.restype = ctypes.c_void_p
    # Registered this early so that it runs after the job's own handlers.
    atexit.register(native.recorder.ranktape_stop_python_stacks)
    if not start():
        version = sys.version.split()[0]
        raise guard.UnsupportedError(f"this build of Python {version} has an unknown frame layout")


def install() -> None:
    follow_threads()
    native.adapter().ranktape_torch_start_stacks()


def follow_backward() -> None:
    """Lets autograd's threads, which have no frames, borrow those of backward()'s caller."""
    import torch

    def begin() -> None:
        native.replace(vars(torch._C)["_ImperativeEngine"].run_backward, "backward")

    # Only devices have such threads.
    torch.cuda._lazy_call(taps.uncompiled("the sites of backward passes", begin))
