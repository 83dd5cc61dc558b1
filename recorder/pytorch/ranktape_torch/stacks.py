"""Makes Python's frames the recorder's stacks."""

import atexit
import functools
import sys
from types import FrameType
from typing import Any

from ranktape_torch import guard, native

# Enough to pass through both Python and C callers.
_CHECKED_FRAMES = 32


def install() -> None:
    """Starts the native reader, provided that it sees the frames that Python reports."""
    adapter = native.adapter()
    known = (native.KnownFrame * _CHECKED_FRAMES)()
    count = 0
    frame: FrameType | None = sys._getframe()
    while frame is not None and count < len(known):
        code = frame.f_code
        # This function's own position will have moved by the time that it is read.
        offset = frame.f_lasti if count else -1
        known[count] = native.KnownFrame(
            id(code),
            id(code.co_filename),
            id(code.co_name),
            code.co_firstlineno,
            offset,
        )
        count += 1
        frame = frame.f_back
    if not adapter.ranktape_torch_start_stacks(sys.version_info.minor, known, count):
        version = sys.version.split()[0]
        raise guard.UnsupportedError(f"this build of Python {version} has an unknown frame layout")
    # Registered this early so that it runs after the job's own handlers.
    atexit.register(adapter.ranktape_torch_stop_stacks)


def follow_backward() -> None:
    """Lets autograd's threads, which have no frames, borrow those of backward()'s caller."""
    import torch

    autograd: Any = torch.autograd
    original = autograd._engine_run_backward
    enter = native.adapter().ranktape_torch_enter_backward
    leave = native.adapter().ranktape_torch_leave_backward

    @functools.wraps(original)
    def run_backward(*args: Any, **kwargs: Any) -> Any:
        try:
            enter()
            return original(*args, **kwargs)
        finally:
            leave()

    guard.hide_from_compiler(run_backward)
    autograd._engine_run_backward = autograd.graph._engine_run_backward = run_backward
