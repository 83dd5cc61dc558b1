"""Keeps the adapter's own trouble away from the job, and says what was lost by it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ranktape_torch import native

_reasons: dict[str, str] = {}
_reported: set[str] = set()
_losses_matter = False


class UnsupportedError(Exception):
    """This Python or PyTorch is not as the adapter expects."""


@contextlib.contextmanager
def recording(subject: str) -> Iterator[None]:
    """Turns an exception into a notice that `subject` is not recorded."""
    try:
        yield
    except Exception as error:
        reason = str(error) if isinstance(error, UnsupportedError) else repr(error)
        _reasons.setdefault(subject, reason)
        if _losses_matter:
            report_losses()


def report_losses() -> None:
    """Puts notices on the tape from now on.

    They wait until the process uses CUDA or joins a group, since a launcher loses nothing.
    """
    global _losses_matter
    _losses_matter = True
    for subject, reason in list(_reasons.items()):
        if subject not in _reported:
            _reported.add(subject)
            native.recorder.ranktape_notice(native.encode(f"{subject} are not recorded: {reason}"))


def hide_from_compiler(function: Callable[..., Any]) -> None:
    """Makes torch.compile run a hook as it is, and not trace it and warn about its C calls."""
    import torch

    # Importing torch._dynamo for its own decorator would take a second. Where these private names
    # are missing, the compiler falls back to running the hook by itself.
    with contextlib.suppress(AttributeError, TypeError):
        frames: Any = torch._C._dynamo.eval_frame
        if hasattr(frames, "skip_code"):
            frames.skip_code(function.__code__)
        else:
            strategy = frames._FrameExecStrategy(
                frames._FrameAction.SKIP, frames._FrameAction.DEFAULT
            )
            frames.set_code_exec_strategy(function.__code__, strategy)
    vars(function)["_torchdynamo_disable"] = True
