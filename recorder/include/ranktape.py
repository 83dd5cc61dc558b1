"""Marks training steps for ranktape: call `ranktape.step()` after each one.

`ranktape record` makes this module importable. To run without ranktape as well, copy this file into
your project, where it does nothing unless the job is being recorded, or write:

    try:
        from ranktape import step
    except ImportError:
        def step(): pass
"""

import contextlib
import ctypes

__all__ = ["step"]

_mark = None
with contextlib.suppress(Exception):
    _mark = ctypes.PyDLL(None).ranktape_step
    import ranktape_torch

    ranktape_torch.load_without_torch()


def step() -> None:
    """Says that a training step has finished. From then on, optimizers' steps do not count."""
    if _mark is not None:
        _mark()
