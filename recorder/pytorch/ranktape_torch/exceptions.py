"""Records the uncaught exception or the `sys.exit` that ends a process or a thread.

An exit status alone does not say why a rank died. This module puts the exception's type, the first
line of its message and its stack on the tape, also for children of multiprocessing. It works
without PyTorch.

Under PyTorch it also records an exception that is being handled when the rank makes a collective
call. In `finally: barrier()`, the rank may block for good before the exception is ever printed.
"""

from __future__ import annotations

import atexit
import builtins
import functools
import os
import sys
import traceback
import types
from collections.abc import Iterable
from typing import Any

from ranktape_torch import guard, native, skipping, taps

_SUBJECT = "exceptions"
# A message is for recognising the error; the job prints the whole of it.
_MAX_MESSAGE = 300
_MAX_FRAMES = 256
# A server may start, and lose, a thread for each request.
_MAX_THREADS = 64

# The methods of a ProcessGroup that may wait for other ranks begin with these.
_CALLS = ("all", "barrier", "broadcast", "gather", "monitored", "recv", "reduce", "scatter", "send")

_reported_pid = 0
_ended_threads = 0


@native.once
def install() -> None:
    _watch_main_thread()
    _watch_exits()
    _watch_threads()
    _watch_children()


@native.once
def watch_calls() -> None:
    with guard.recording(_SUBJECT):
        group = sys.modules["torch.distributed"].ProcessGroup
        methods = [
            method
            for name, method in vars(group).items()
            if name.lstrip("_").startswith((*_CALLS, "shutdown"))
        ]
        taps.before_if_handling(methods, _SUBJECT, _calling_from_handler)


def _calling_from_handler() -> None:
    error = sys.exc_info()[1]
    # The end of a loader's data is no error, and an interrupt is on the tape as a signal.
    if error is None or isinstance(error, (StopIteration, GeneratorExit, KeyboardInterrupt)):
        return
    if _is_main_thread():
        native.recorder.ranktape_handling(_describe(error), _frames(error))


def report_uncaught() -> None:
    """At exit, finds an exception that passed by the tapped sys.excepthook."""
    trace = getattr(sys, "last_traceback", None)
    # Debuggers and test runners set this too, for exceptions that they have caught.
    if trace is not None and trace.tb_frame.f_back is None and not hasattr(sys, "ps1"):
        _report(sys.last_value)


def _text(frames: Iterable[tuple[types.FrameType, int]]) -> bytes:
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


def _tap_callable(target: Any, hook: Any) -> None:
    """Taps the function behind any callable. That may take further arguments in front."""
    while isinstance(target, (functools.partial, types.MethodType)):
        target = target.func if isinstance(target, functools.partial) else target.__func__
    for function in (target, type(target).__call__):
        if isinstance(function, (types.FunctionType, types.BuiltinFunctionType)):
            taps.around(function, _SUBJECT, hook)
            return


def _watch_main_thread() -> None:
    _tap_callable(sys.excepthook, _printing_uncaught)
    atexit.register(report_uncaught)


def _printing_uncaught(*args: object, **_: object) -> taps.Around:
    # An interactive prompt survives its exceptions.
    if not hasattr(sys, "ps1"):
        _report(next((each for each in args if isinstance(each, BaseException)), None))
    yield


class _PendingExit(dict):  # type: ignore[type-arg]
    """Tells a SystemExit that ends the process from one that is caught.

    Python has no hook for either. But this serves as the exception's `__dict__` and lives as long,
    and only the interpreter itself drops the exception with no frame of the program left.
    """

    __slots__ = ("report",)
    report: functools.partial[None]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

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


def _exiting(*_: object, **__: object) -> taps.Around:
    handled = sys.exc_info()[1]
    stop = yield
    if type(stop) is SystemExit:
        frames = _text(traceback.walk_stack(taps.caller()))
        pending = _PendingExit(vars(stop))
        pending.report = functools.partial(_report_exit, frames, stop.code, handled)
        stop.__dict__ = pending


def _watch_exits() -> None:
    skipping.skip(_PendingExit.__del__.__code__)
    # Others, such as IPython, have their own ideas of these.
    if isinstance(sys.exit, types.BuiltinFunctionType):
        taps.around(sys.exit, _SUBJECT, _exiting)
    quitter = type(getattr(builtins, "exit", None))
    if quitter.__name__ == "Quitter":
        taps.around(quitter.__call__, _SUBJECT, _exiting)


def _watch_threads() -> None:
    import threading

    _tap_callable(threading.excepthook, _ending_thread)


def _ending_thread(*args: object, **_: object) -> taps.Around:
    global _ended_threads
    _ended_threads += 1
    error = getattr(args[-1], "exc_value", None)
    if error is not None and _ended_threads <= _MAX_THREADS:
        native.recorder.ranktape_thread_exception(_describe(error), _frames(error))
    yield


def _watch_children() -> None:
    import multiprocessing.process

    base: Any = multiprocessing.process.BaseProcess
    taps.around(base._bootstrap, _SUBJECT, _starting_child)


def _starting_child(process: Any, *_: object, **__: object) -> taps.Around:
    """multiprocessing catches what run() raises, and subclasses replace run()."""
    _tap_callable(process.run, _running_child)
    yield


def _running_child(*_: object, **__: object) -> taps.Around:
    caller = taps.caller()
    # A subclass may call this run() from its own, and catch what it raises.
    if caller is None or caller.f_code.co_name != "_bootstrap":
        return
    outcome = yield
    if isinstance(outcome, SystemExit):
        _report_exit(_frames(outcome), outcome.code, outcome.__context__)
    elif isinstance(outcome, BaseException):
        _report(outcome)
    # What follows is multiprocessing's own exit, below the line that started the child.
    native.recorder.ranktape_exit_site(b"")
