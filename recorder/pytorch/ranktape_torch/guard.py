"""Keeps the adapter's own trouble away from the job, and says what was lost by it."""

from __future__ import annotations

import contextlib
import functools
import typing
from collections.abc import Callable, Iterator
from typing import Any

from ranktape_torch import native, tracebacks

# A hook for `around`. Its one `yield` gives the call's result, or the exception that it raised.
Around = typing.Generator[None, Any, None]

# The subjects without which a tape cannot show that the job was healthy.
essential: set[str] = set()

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
            say = "ranktape_host_gap" if subject in essential else "ranktape_notice"
            getattr(native.recorder, say)(native.encode(f"{subject} are not recorded: {reason}"))


def around(owner: object, name: str, subject: str, hook: Callable[..., Around]) -> None:
    """Runs `hook`, with the same arguments, before and after each call of a function.

    The hook can change neither the call nor what comes of it.
    """
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        def steps() -> Around:
            yield from hook(*args, **kwargs)

        running = steps()
        _resume(running, subject, None)
        try:
            result = original(*args, **kwargs)
        except BaseException as error:
            tracebacks.drop_own_frame(error)
            _resume(running, subject, error)
            raise
        _resume(running, subject, result)
        return result

    setattr(owner, name, wrapper)


def _resume(running: Around, subject: str, value: object) -> None:
    with recording(subject), contextlib.suppress(StopIteration):
        running.send(value)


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
