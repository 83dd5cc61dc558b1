"""Records the exception or exit that ends a process or a thread."""

from __future__ import annotations

import atexit
import builtins
import functools
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from types import FrameType, TracebackType
from typing import Any, NoReturn

from ranktape_torch import guard, native, tracebacks

_SUBJECT = "exceptions"
# A message is for recognising the error; the job prints the whole of it.
_MAX_MESSAGE = 300
_MAX_FRAMES = 256
# A server may start, and lose, a thread for each request.
_MAX_THREADS = 64

_reported_pid = 0
_ended_threads = 0


@native.once
def install() -> None:
    _watch_main_thread()
    _watch_exits()
    _watch_threads()
    _watch_children()


def report_uncaught() -> None:
    """At exit, finds an exception that passed by our sys.excepthook."""
    trace = getattr(sys, "last_traceback", None)
    # Debuggers and test runners set this too, for exceptions that they have caught.
    if trace is not None and trace.tb_frame.f_back is None and not hasattr(sys, "ps1"):
        _report(sys.last_value)


def _text(frames: Iterable[tuple[FrameType, int]]) -> bytes:
    lines = [f"{f.f_code.co_filename}:{line or 0}\t{f.f_code.co_name}" for f, line in frames]
    return native.encode("\n".join(lines[:_MAX_FRAMES]))


def _frames(error: BaseException) -> bytes:
    return _text(reversed(list(traceback.walk_tb(error.__traceback__))))


def _describe(error: BaseException) -> bytes:
    name = type(error).__name__
    try:
        first_line = str(error).strip().partition("\n")[0]
    except Exception:
        first_line = ""
    return native.encode((f"{name}: {first_line}" if first_line else name)[:_MAX_MESSAGE])


def _report(error: BaseException | None) -> None:
    global _reported_pid
    # Exits and interrupts are on the tape as the process's status.
    if error is None or isinstance(error, (SystemExit, KeyboardInterrupt)):
        return
    with guard.recording(_SUBJECT):
        if _reported_pid != os.getpid():
            _reported_pid = os.getpid()
            native.recorder.ranktape_exception(_describe(error), _frames(error))


def _report_exit(frames: bytes, code: object, handled: BaseException | None) -> None:
    # Hydra and torch.multiprocessing.spawn catch the error, pass it on, and exit.
    if code is not None and not (isinstance(code, int) and code == 0):
        _report(handled)
    native.recorder.ranktape_exit_site(frames)


def _watch_main_thread() -> None:
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        # An interactive prompt survives its exceptions.
        if not hasattr(sys, "ps1"):
            _report(error)
        previous(kind, error, trace)

    sys.excepthook = hook
    atexit.register(report_uncaught)


class _PendingExit:
    """Tells a SystemExit that ends the process from one that is caught.

    Python has no hook for either. But a local of the raising frame lives as long as the traceback,
    and only the interpreter itself drops that with no frame of the program left.
    """

    def __init__(self, caller: FrameType, code: object) -> None:
        self.report = functools.partial(
            _report_exit, _text(traceback.walk_stack(caller)), code, sys.exc_info()[1]
        )

    # The module's globals may be gone by the time that this runs.
    def __del__(self, sys: Any = sys) -> None:
        if sys.is_finalizing() or sys._getframe().f_back is not None:
            return
        with guard.recording(_SUBJECT):
            if _is_main_thread():
                self.report()


def _is_main_thread() -> bool:
    import threading

    return threading.get_native_id() == os.getpid()


class _Exit:
    """Stands in for sys.exit. Like a built-in function, it does not bind, and pickles by name."""

    def __init__(self, original: Callable[..., NoReturn]) -> None:
        self.original = original
        functools.update_wrapper(self, original)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        with guard.recording(_SUBJECT):
            _pending = _PendingExit(sys._getframe(1), args[0] if args else kwargs.get("code"))
        self.original(*args, **kwargs)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self.original.__reduce__()

    def __repr__(self) -> str:
        return repr(self.original)


def _watch_exits() -> None:
    # Others, such as IPython, have their own ideas of these.
    if type(sys.exit).__name__ == "builtin_function_or_method":
        sys.exit = _Exit(sys.exit)
    for name in ("exit", "quit"):
        original: Any = getattr(builtins, name, None)
        if type(original).__name__ == "Quitter":
            setattr(builtins, name, _Exit(original))


def _watch_threads() -> None:
    import threading

    previous = threading.excepthook

    def hook(arguments: threading.ExceptHookArgs) -> object:
        global _ended_threads
        _ended_threads += 1
        error = arguments.exc_value
        if error is not None and _ended_threads <= _MAX_THREADS:
            with guard.recording(_SUBJECT):
                native.recorder.ranktape_thread_exception(_describe(error), _frames(error))
        return previous(arguments)

    threading.excepthook = hook


def _watch_children() -> None:
    """multiprocessing catches what run() raises, and subclasses replace run()."""
    import multiprocessing.process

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
    frames = b""
    try:
        process.run()
    except SystemExit as stop:
        with guard.recording(_SUBJECT):
            frames = _frames(stop)
            _report_exit(frames, stop.code, stop.__context__)
        raise
    except BaseException as error:
        tracebacks.drop_own_frame(error)
        _report(error)
        raise
    finally:
        # What follows is multiprocessing's own exit, below the line that started the child.
        native.recorder.ranktape_exit_site(frames)
