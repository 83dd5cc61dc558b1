"""Records the exception that ends a process."""

import functools
import multiprocessing.process
import sys
import traceback
from types import TracebackType
from typing import Any

from ranktape_torch import guard, native

# A message is for recognising the error; the job prints the whole of it.
_MAX_MESSAGE = 300
_MAX_FRAMES = 256


def install() -> None:
    _watch_main_thread()
    _watch_children()


def _report(error: BaseException) -> None:
    # Exits and interrupts are on the tape as the process's status.
    if not isinstance(error, Exception):
        return
    with guard.recording("exceptions"):
        frames = [
            f"{frame.f_code.co_filename}:{line or 0}\t{frame.f_code.co_name}"
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        native.recorder.ranktape_exception(
            native.encode(_describe(error)[:_MAX_MESSAGE]),
            native.encode("\n".join(reversed(frames[-_MAX_FRAMES:]))),
        )


def _describe(error: Exception) -> str:
    name = type(error).__name__
    try:
        first_line = str(error).strip().partition("\n")[0]
    except Exception:
        return name
    return f"{name}: {first_line}" if first_line else name


def _watch_main_thread() -> None:
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        # An interactive prompt survives its exceptions.
        if not hasattr(sys, "ps1"):
            _report(error)
        previous(kind, error, trace)

    sys.excepthook = hook


def _watch_children() -> None:
    """multiprocessing catches what run() raises, and subclasses replace run()."""
    base: Any = multiprocessing.process.BaseProcess
    original = base._bootstrap

    @functools.wraps(original)
    def bootstrap(process: Any, *args: Any, **kwargs: Any) -> Any:
        if "run" not in vars(process):
            process.run = functools.partial(_run_child, process)
        return original(process, *args, **kwargs)

    base._bootstrap = bootstrap


def _run_child(process: Any) -> None:
    del process.run
    try:
        process.run()
    except SystemExit as stop:
        # torch.multiprocessing.spawn catches the error, passes it to the parent, and exits.
        if stop.code and stop.__context__ is not None:
            _report(stop.__context__)
        raise
    except Exception as error:
        _report(error)
        raise
