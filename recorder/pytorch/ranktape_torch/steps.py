"""Counts optimizer steps, which the tape uses as the job's measure of progress.

If several optimizers take turns, as in a GAN, each round of them counts as one step. PyTorch's own
step hooks cannot be used, because torch.compile traces them. Instead step_taps.cc notices the steps
that run in Python, and compiled.py those that were compiled into a graph.
"""

from __future__ import annotations

import collections
import sys
import types
import weakref
from typing import Any

from ranktape_torch import digests, native, state, taps

SUBJECT = "steps"

# Those that have stepped in this round, by id.
_round: dict[int, weakref.ref[object]] = {}


def install() -> None:
    module = _module()
    native.adapter().ranktape_torch_use_step_hooks(
        module._global_optimizer_pre_hooks,
        module._global_optimizer_post_hooks,
        taps.uncompiled(state.SUBJECT, _before_step),
        taps.uncompiled(SUBJECT, _after_step),
    )
    native.replace(collections.OrderedDict.values, "values")


def _module() -> Any:
    return sys.modules["torch.optim.optimizer"]


def is_wrapper(code: types.CodeType) -> bool:
    """Whether this is the function that PyTorch puts around every step(), compiled or not."""
    return code.co_name == "wrapper" and code.co_filename == _module().__file__


def is_nested(frame: types.FrameType | None, inlined: int = 0) -> bool:
    """Whether an outer optimizer is still at work. A counter would go wrong when step() raises."""
    wrappers = inlined
    while frame is not None:
        if frame.f_code.co_name == "wrapper":
            wrappers += is_wrapper(frame.f_code)
        frame = frame.f_back
    return wrappers > 1


def count(optimizer: object) -> bool:
    """Whether this step began a round. The first counts, since nothing says which will be last."""
    leader = next(iter(_round.values()), None)
    begins = leader is None or leader() is None or id(optimizer) in _round
    if begins:
        _round.clear()
        native.recorder.ranktape_optimizer_step()
    _round[id(optimizer)] = weakref.ref(optimizer)
    if digests.FOLDER and hasattr(optimizer, "param_groups"):
        digests.after_step(optimizer, begins)
    return begins


def _stepping(frame: types.FrameType | None) -> Any:
    """The optimizer, or None if something else has read the tables of hooks."""
    if frame is None or frame.f_globals is not vars(_module()):
        return None
    return frame.f_locals.get("self")


def _before_step() -> None:
    optimizer = _stepping(taps.caller())
    if optimizer is not None:
        state.before_step(optimizer)
        if digests.FOLDER and hasattr(optimizer, "state"):
            digests.before_step(optimizer)


def _after_step() -> None:
    frame = taps.caller()
    optimizer = _stepping(frame)
    if optimizer is None:
        return
    state.after_step(optimizer)
    # Most steps are made as the one before was, and all this costs 20 microseconds.
    if not is_nested(frame) and count(optimizer) and not digests.FOLDER:
        tables = optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks
        native.adapter().ranktape_torch_set_fast_path(*map(id, tables))
    else:
        native.adapter().ranktape_torch_set_fast_path(None, None)
