"""Tells torch.compile not to trace certain functions of the adapter.

Hooks already run with the compiler switched off (taps.py). A few functions run outside any hook,
such as a `__del__` method, and must be marked one by one.
"""

from __future__ import annotations

import types
from typing import Any

# Dynamo's native module, once torch is imported.
_frames: Any = None
_waiting: list[types.CodeType] = []


def skip(code: types.CodeType) -> None:
    """What this code calls is compiled as usual."""
    # Importing torch._dynamo for its own decorator would take a second.
    if _frames is None:
        _waiting.append(code)
    elif hasattr(_frames, "skip_code"):
        _frames.skip_code(code)
    elif hasattr(_frames, "set_code_exec_strategy"):
        strategy = _frames._FrameExecStrategy(
            _frames._FrameAction.SKIP, _frames._FrameAction.DEFAULT
        )
        _frames.set_code_exec_strategy(code, strategy)


def start(frames: Any) -> None:
    global _frames
    _frames = frames
    while _waiting:
        skip(_waiting.pop())
