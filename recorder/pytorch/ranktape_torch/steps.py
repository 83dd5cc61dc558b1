"""Counts optimizer steps."""

import sys

from ranktape_torch import guard, native

_step = native.recorder.ranktape_step


def install() -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook

    guard.hide_from_compiler(_after_step)
    register_optimizer_step_post_hook(_after_step)


def _after_step(*_: object) -> None:
    # One function of PyTorch's wraps every step() and calls this hook. A second frame of it means
    # that an outer optimizer is still at work. A depth counter would go wrong when step() raises.
    wrapper = sys._getframe(1)
    frame = wrapper.f_back
    while frame is not None:
        if frame.f_code is wrapper.f_code:
            return
        frame = frame.f_back
    _step()
