"""Counts optimizer steps. Optimizers that take turns, as in a GAN, make one step of each round."""

from __future__ import annotations

import sys
import weakref

from ranktape_torch import native, uncompiled

# Those that have stepped in this round, by id.
_round: dict[int, weakref.ref[object]] = {}


def install() -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook

    register_optimizer_step_post_hook(uncompiled.hook("steps", _after_step))


def _after_step(optimizer: object, *_: object) -> None:
    # One function of PyTorch's wraps every step() and calls the hook. A second frame of it means
    # that an outer optimizer is still at work. A depth counter would go wrong when step() raises.
    wrapper = sys._getframe(2)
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
    _round[id(optimizer)] = weakref.ref(optimizer)
