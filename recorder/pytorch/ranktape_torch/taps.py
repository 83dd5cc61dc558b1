"""Runs a hook before and after each call of a Python function, without replacing the function.

Such a hook is called a tap. The usual way, a wrapper, would change the job: torch.compile would
trace it, pickle would not find it under its name, aliases made earlier would miss it, and
tracebacks and warnings would show its frame. A tap instead changes the C entry point inside the
function object, which Python code cannot see. taps.cc runs the hook from there, with torch.compile
switched off.

A tap sees only the calls that really happen. Where torch.compile has inlined a function into a
graph there is no call, and the hook does not run.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

from ranktape_torch import forwarding, guard, native, skipping, weak

# A hook. Its one `yield` gives the call's result, or the exception that it raised.
Around = typing.Generator[None, Any, None]

# Each tapped Python function's original entry point, and its hook.
_functions: weak.Map[tuple[int, object]] = weak.Map()
_builtins: set[int] = set()


@native.once
def _library() -> ctypes.PyDLL:
    library = ctypes.PyDLL(os.path.join(os.path.dirname(__file__), "libranktape_taps.so"))
    library.ranktape_torch_tap_builtin.restype = ctypes.c_bool
    library.ranktape_torch_keep_taps_in(ctypes.py_object(_functions.entries))
    return library


def around(function: Any, subject: str, hook: Callable[..., Around]) -> None:
    """Runs `hook`, with the same arguments, before and after each call. The first hook stays.

    The hook can change neither the call nor what comes of it.
    """
    begin = functools.partial(_begin, subject, hook)
    # pybind11 keeps each method's builtin inside an instancemethod.
    function = getattr(function, "__func__", function)
    if isinstance(function, types.FunctionType):
        _tap_function(function, begin)
    elif isinstance(function, types.BuiltinFunctionType):
        _tap_builtin(function, begin)
    else:
        raise guard.UnsupportedError(f"{function!r} is not a function")


def before_if_handling(methods: list[Any], subject: str, hook: Callable[[], None]) -> None:
    """Runs `hook` once for each exception that is being handled as one of these methods is called.

    The methods must be pybind11's. A call with no exception runs no Python, so they may be hot.
    """
    callback = ctypes.py_object(uncompiled(subject, hook))
    for method in methods:
        function = getattr(method, "__func__", None)
        if isinstance(function, types.BuiltinFunctionType):
            definition = ctypes.byref(native.definition(function))
            _library().ranktape_torch_tap_if_handling(definition, callback)


def _begin(subject: str, hook: Callable[..., Around], /, *args: Any, **kwargs: Any) -> object:
    try:
        running = hook(*args, **kwargs)
    except TypeError as error:
        running = _misfit(error.with_traceback(None))
    return functools.partial(_resume, subject, running) if _resume(subject, running, None) else None


def _misfit(error: TypeError) -> Around:
    """For arguments that a hook does not take. Nothing is lost if the function refuses them too."""
    if not isinstance((yield), TypeError):
        raise error


def _resume(subject: str, running: Around, value: object) -> bool:
    """Whether the hook has more to do."""
    try:
        running.send(value)
    except StopIteration:
        return False
    except Exception as error:
        guard.lose(subject, error)
        return False
    return True


def _tap_builtin(function: Any, begin: object) -> None:
    definition = native.definition(function)
    if ctypes.addressof(definition) in _builtins:
        return
    if not _library().ranktape_torch_tap_builtin(ctypes.byref(definition), ctypes.py_object(begin)):
        raise guard.UnsupportedError("too many builtins are tapped")
    _builtins.add(ctypes.addressof(definition))


def _tap_function(function: Any, begin: Callable[..., object]) -> None:
    if function in _functions or forwarding.forwards(function):
        return
    entry = ctypes.cast(_library().ranktape_torch_enter_function, ctypes.c_void_p)
    if sys.version_info[:2] == (3, 11):
        function = forwarding.forward_to_copy(function)
    # A type keeps tp_vectorcall_offset five words after the object's header.
    offset = ctypes.c_ssize_t.from_address(native.holder(types.FunctionType) + 5 * 8).value
    slot = ctypes.c_void_p.from_address(id(function) + offset)
    _functions[function] = slot.value or 0, begin
    if sys.version_info >= (3, 12):
        # This also undoes the shortcuts that the interpreter has made for the function's callers.
        native.recorder["PyFunction_SetVectorcall"](ctypes.py_object(function), entry)
    else:
        slot.value = entry.value


def uncompiled(subject: str, function: Callable[[], None]) -> Callable[..., object]:
    """Makes a callback that runs as a hook does: it never raises, and is never compiled.

    It ignores its arguments.
    """

    def guarded() -> None:
        try:
            function()
        except Exception as error:
            guard.lose(subject, error)

    return native.builtin(_library().ranktape_torch_call_uncompiled, guarded)


def hide_from_compiler() -> None:
    """To call once torch is imported."""
    import torch

    frames: Any = torch._C._dynamo.eval_frame
    _library().ranktape_torch_use_compiler_switch(ctypes.py_object(frames.set_eval_frame))
    skipping.start(frames)


def caller() -> types.FrameType | None:
    """For a hook: the frame that called the tapped function."""
    frame: types.FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame
