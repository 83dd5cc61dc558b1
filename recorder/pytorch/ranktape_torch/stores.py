"""Records a rank's waits for PyTorch's key-value store, through which the ranks find each other.

A rank first waits for the store to come up, which is the rendezvous. Its later waits for keys are
recorded by stores.cc.
"""

from __future__ import annotations

import sys

from ranktape_torch import guard, native, taps

SUBJECT = "waits in the store"


def install() -> None:
    module = sys.modules["torch.distributed.rendezvous"]
    taps.around(module._create_c10d_store, SUBJECT, _meeting)


@native.once
def follow_keys() -> None:
    """For a process that makes a group. A launcher polls its store all the time."""
    with guard.recording(SUBJECT):
        if not native.adapter().ranktape_torch_hook_stores():
            raise guard.UnsupportedError("this PyTorch's stores are unknown")


def _meeting(
    hostname: object, port: object, rank: int, world_size: int, *_: object, **__: object
) -> taps.Around:
    # Not left until the group is made, since the rendezvous may never end.
    native.recorder.ranktape_declare_rank(int(rank), int(world_size))
    sequence = native.adapter().ranktape_torch_begin_rendezvous()
    outcome = yield
    error = native.encode(str(outcome)) if isinstance(outcome, BaseException) else None
    native.adapter().ranktape_torch_end_rendezvous(sequence, error)
