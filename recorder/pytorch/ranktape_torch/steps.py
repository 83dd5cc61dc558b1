"""Counts optimizer steps. Optimizers that take turns, as in a GAN, make one step of each round."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable

from ranktape_torch import guard, native, uncompiled

# Those that have stepped in this round, by id.
_round: dict[int, weakref.ref[object]] = {}


# What to call after an optimizer's next step, by its id.
pending: dict[int, Callable[[object], None]] = {}


def install() -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook

    repeat_step = native.builtin("repeat_step")
    after_step = uncompiled.hook(
        "steps", functools.partial(_after_step, native.builtin("allow_repeats"))
    )

    def hook(optimizer: object, _args: object, _kwargs: object) -> None:
        if pending and id(optimizer) in pending:
            pending.pop(id(optimizer))(optimizer)
        # Most steps are made as the one before was, and looking further costs 20 microseconds.
        if not repeat_step(optimizer):
            after_step(optimizer)

    guard.hide_from_compiler(hook)
    register_optimizer_step_post_hook(hook)


def _after_step(allow_repeats: Callable[[object], bool], optimizer: object) -> None:
    # One function of PyTorch's wraps every step() and calls the hook. A second frame of it means
    # that an outer optimizer is still at work. A depth counter would go wrong when step() raises.
    wrapper = sys._getframe(3)
    code, frame = wrapper.f_code, wrapper.f_back
    while frame is not None:
        if frame.f_code is code:
            return
        frame = frame.f_back

    # The first of a round counts, since nothing says which will be the last.
    leader = next(iter(_round.values()), None)
    if leader is None or leader() is None or id(optimizer) in _round:
        _round.clear()
        native.recorder.ranktape_optimizer_step()
        allow_repeats(optimizer)
    _round[id(optimizer)] = weakref.ref(optimizer)
