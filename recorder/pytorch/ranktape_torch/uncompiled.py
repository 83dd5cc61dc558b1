"""Keeps torch.compile out of a hook and out of all that the hook calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ranktape_torch import guard


def hook(subject: str, function: Callable[..., None]) -> Callable[..., None]:
    """Wraps `function` so that it is never traced, and never raises."""
    import torch

    frames: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    set_compiler: Callable[[object], object] = getattr(frames, "set_eval_frame", lambda _: None)
    set_compiler(set_compiler(None))

    def wrapper(*args: Any) -> None:
        compiler = set_compiler(None)
        try:
            function(*args)
        except Exception:
            # Entered only now, since it costs more than most hooks.
            with guard.recording(subject):
                raise
        finally:
            set_compiler(compiler)

    guard.hide_from_compiler(wrapper)
    return wrapper
