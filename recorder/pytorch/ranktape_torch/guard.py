"""Keeps an error in the adapter from ever reaching the job.

Adapter code runs under `recording(subject)`, where the subject is what it records, such as
"tensors". An exception there is swallowed, and becomes a notice on the tape such as "tensors are
not recorded: ...". For a subject in `essential`, the notice counts as a gap in the tape.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ranktape_torch import native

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
        lose(subject, error)


def lose(subject: str, error: Exception) -> None:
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
            say = "ranktape_adapter_gap" if subject in essential else "ranktape_notice"
            getattr(native.recorder, say)(native.encode(f"{subject} are not recorded: {reason}"))
