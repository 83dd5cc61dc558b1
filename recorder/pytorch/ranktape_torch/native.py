"""The ctypes bindings through which the adapter's Python calls native code.

`recorder` has the preload library's functions (shared/annotate.h). `adapter()` has those of the
adapter's own C++ library (exports.cc and step_taps.cc).
"""

from __future__ import annotations

import ctypes
import functools
import os
import types
from collections.abc import Callable
from typing import Any

# The process's own symbols, among them the preloaded recorder's. Calls keep the GIL, since getting
# it back from a busy thread takes milliseconds.
recorder = ctypes.PyDLL(None)


# PyTorch 2.4 runs on Python 3.8, which lacks functools.cache.
once = functools.lru_cache(maxsize=None)


class Issued(ctypes.Structure):
    """As in `gloo/works.h`."""

    _fields_ = (
        ("sequence", ctypes.c_uint64),
        ("ticket", ctypes.c_uint64),
        ("operation", ctypes.c_uint16),
        ("stack", ctypes.c_uint32),
    )


def holder(bound: object) -> int:
    """Where pybind11 keeps an object's C++ pointer: right after its header."""
    return id(bound) + object.__basicsize__


@once
def adapter() -> ctypes.PyDLL:
    """Loads the native half. Its calls keep the GIL, which is the lock on its tables."""
    library = ctypes.PyDLL(os.path.join(os.path.dirname(__file__), "libranktape_pytorch.so"))
    for name, result, parameters in (
        ("start_stacks", ctypes.c_bool, []),
        ("watch_backend", ctypes.c_bool, [ctypes.c_void_p, ctypes.c_char_p]),
        ("peek", ctypes.c_uint64, [ctypes.c_void_p]),
        ("operation", ctypes.c_char_p, [ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p]),
        ("hook_gloo", ctypes.c_bool, [ctypes.c_void_p]),
        ("begin_join", ctypes.c_uint64, [ctypes.c_uint64, *[ctypes.c_int] * 2, ctypes.c_char_p]),
        ("end_join", None, [ctypes.c_uint64, ctypes.c_char_p]),
        ("hook_stores", ctypes.c_bool, []),
        ("begin_rendezvous", ctypes.c_uint64, []),
        ("end_rendezvous", None, [ctypes.c_uint64, ctypes.c_char_p]),
        ("watch_gloo", ctypes.c_bool, [ctypes.c_void_p, ctypes.c_uint64, ctypes.c_int]),
        ("is_watched_gloo", ctypes.c_bool, [ctypes.c_void_p]),
        ("wants_singleton_group", ctypes.c_bool, []),
        ("use_singleton_group", None, [ctypes.c_void_p]),
        ("find_call", ctypes.c_bool, [ctypes.c_void_p, ctypes.POINTER(Issued)]),
        ("begin_wait", ctypes.c_uint64, [ctypes.POINTER(Issued)]),
        ("end_wait", None, [ctypes.c_uint64, ctypes.POINTER(Issued)]),
        ("offer_cpu_tensors", ctypes.c_bool, [ctypes.c_bool]),
        ("hook_allocator", ctypes.c_bool, []),
        ("confirm_allocator", ctypes.c_bool, [ctypes.c_bool]),
        ("use_step_hooks", None, [ctypes.py_object] * 4),
        ("tap_values", ctypes.c_void_p, [ctypes.c_void_p]),
        ("set_fast_path", None, [ctypes.c_void_p, ctypes.c_void_p]),
        ("tap_backward", ctypes.c_void_p, [ctypes.c_void_p]),
    ):
        function = getattr(library, f"ranktape_torch_{name}")
        function.restype = result
        function.argtypes = parameters
    return library


class MethodDefinition(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def definition(function: Any) -> MethodDefinition:
    """That of a builtin function, or of a method of a builtin type."""
    # A method's descriptor first has its type, its name and its qualified name.
    words = {types.BuiltinFunctionType: 0, types.MethodDescriptorType: 3}[type(function)]
    address = ctypes.c_size_t.from_address(holder(function) + 8 * words).value
    return MethodDefinition.from_address(address)


# The C functions that native taps have replaced, by the address of their definition.
originals: dict[int, int] = {}


def replace(method: Any, tap: str) -> None:
    """Puts a tap of `step_taps.cc` in the place of a builtin method's C function."""
    found = definition(method)
    original = originals[ctypes.addressof(found)] = found.function
    found.function = getattr(adapter(), f"ranktape_torch_tap_{tap}")(original)


@once
def _define(name: str, address: int) -> MethodDefinition:
    takes_tuple = 1
    definition = MethodDefinition(encode(name), address, takes_tuple, None)
    # Functions point to it, and may outlive this module while Python shuts down.
    recorder["Py_IncRef"](ctypes.py_object(definition))
    return definition


def builtin(symbol: Any, bound: object) -> Callable[..., object]:
    """Makes a builtin of a C function that takes `bound`, and a tuple of arguments."""
    make = recorder["PyCFunction_NewEx"]
    make.restype = ctypes.py_object
    definition = _define(symbol.__name__, ctypes.cast(symbol, ctypes.c_void_p).value)
    function: Callable[..., object] = make(ctypes.byref(definition), ctypes.py_object(bound), None)
    return function


def encode(text: str) -> bytes:
    """Makes a C string of any text."""
    return text.replace("\0", "?").encode(errors="replace")
