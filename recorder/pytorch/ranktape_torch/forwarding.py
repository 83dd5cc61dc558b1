"""Makes the hooks of taps.py work on Python 3.11.

A tap replaces a function's C entry point. Python 3.11 runs a plain call of a Python function
inline, and uses the entry point only for a call like `f(*args)`. So the function is given new code
that makes such a call to a copy of itself, and the copy is tapped. The new code has the name, file,
first line and parameters of the original, so inspect gives the same answers and torch.compile
applies the same rules to it.

The extra frame is invisible too. Until a frame reaches its first RESUME instruction, Python treats
it as still being set up, and leaves it out of tracebacks, warnings and `sys._getframe`. Here the
RESUME comes after the call. It is not removed, because a profiler must see the frame start before
it sees it end.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
import opcode
import types
from typing import Any

from ranktape_torch import native, skipping, weak

_SOURCE = """
def outer(_forward_to_):
    def inner({parameters}):
        try:
            return _forward_to_(*({positional}), **{{{keywords}}})
        finally:
            _forward_to_
    return inner
"""
# An entry of a line table: one instruction, on the same line as the last, with no columns.
_SAME_LINE = b"\xe8\x00"

_forwarding: weak.Map[None] = weak.Map()


def forwards(function: object) -> bool:
    return function in _forwarding


def forward_to_copy(function: Any) -> Any:
    """Returns the copy."""
    code = function.__code__
    copy: Any = types.FunctionType(code, function.__globals__, closure=function.__closure__)
    copy.__qualname__, copy.__module__ = function.__qualname__, function.__module__
    forwarder = _forwarder(code)
    # torch.compile then begins with the frame of the copy, as it would with the original's.
    skipping.skip(forwarder)
    set_closure = native.recorder["PyFunction_SetClosure"]
    closure = ctypes.py_object((types.CellType(copy),))
    # One call into C makes both changes, so no other thread meets the code without its closure.
    changes = (
        functools.partial(set_closure, ctypes.py_object(function), closure),
        functools.partial(setattr, function, "__code__", forwarder),
    )
    list(map(functools.partial.__call__, changes))
    _forwarding[function] = None
    return copy


def _forwarder(code: Any) -> types.CodeType:
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    named = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else []
    others = [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    source = _SOURCE.format(
        parameters=", ".join([*positional, *(rest or ["*"] * bool(named)), *named, *others]),
        positional="".join(f"{name}, " for name in positional + rest),
        keywords=", ".join([*(f"{name!r}: {name}" for name in named), *others]),
    )
    scope: dict[str, Any] = {}
    exec(source, scope)
    made = scope["outer"](None).__code__
    forwarder: types.CodeType = made.replace(
        co_code=_resuming_last(made.co_code),
        co_linetable=_SAME_LINE * (len(made.co_code) // 2),
        co_posonlyargcount=code.co_posonlyargcount,
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_filename=code.co_filename,
        co_firstlineno=code.co_firstlineno,
    )
    return forwarder


def _resuming_last(original: bytes) -> bytes:
    """Moves the RESUME to each copy of the `finally` block, which is a load and a POP_TOP."""
    nothing, resume, pop = (opcode.opmap[name] for name in ("NOP", "RESUME", "POP_TOP"))
    instructions = bytearray(original)
    for at in range(0, len(original), 2):
        if original[at] == resume:
            instructions[at] = nothing
        elif original[at] == pop:
            instructions[at - 2 : at + 2] = nothing, 0, resume, 0
    return bytes(instructions)
