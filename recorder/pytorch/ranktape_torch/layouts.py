"""Finds the byte offsets of the C++ fields that the Gloo hooks read, such as a call's root rank.

The offsets differ between PyTorch releases, and nothing is assumed from a version number. This
module creates an object, sets the field to known values from Python, and searches the object's
memory for them. An address that is not mapped reads as zeros.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping
from typing import Any

from ranktape_torch import guard, native

_WORD = 8
# The fields that matter all come early in their objects.
_OFFSETS = range(0, 128, _WORD)
_MAX_PREFIX = 1024


def options() -> ctypes.Array[ctypes.c_int]:
    """An `OptionsLayout` of `gloo/calls.h`."""
    import torch

    c10d: Any = torch._C._distributed_c10d
    names = ("SUM", "AVG", "PRODUCT", "MIN", "MAX")
    types = {number: getattr(c10d.ReduceOp, name) for number, name in enumerate(names)}
    reductions = {_offset(c10d.AllreduceCoalescedOptions(), "reduceOp", types, mask=0xFF)}
    ranks = {rank: rank for rank in (3, 1 << 40)}
    roots, asyncs = [], []
    for name, has_root, reduces in _operations():
        # A release that lacks an operation's options lacks its methods too.
        make = getattr(c10d, name, None)
        if make and reduces:
            reductions.add(_offset(make(), "reduceOp", types, mask=0xFF))
        roots.append(_offset(make(), "rootRank", ranks) if make and has_root else -1)
        asyncs.append(_async_offset(make()) if make else -1)
    if len(reductions) > 1:
        raise guard.UnsupportedError("this PyTorch's options keep reduceOp in several places")
    offsets = [*reductions, *roots, *asyncs]
    return (ctypes.c_int * len(offsets))(*offsets)


def _operations() -> Iterator[tuple[str, bool, bool]]:
    """For each operation: the class of its options, whether it has a root, whether it reduces."""
    has_root, reduces = ctypes.c_bool(), ctypes.c_bool()
    describe = native.adapter().ranktape_torch_operation
    index = 0
    while (name := describe(index, ctypes.byref(has_root), ctypes.byref(reduces))) is not None:
        yield name.decode(), has_root.value, reduces.value
        index += 1


def _async_offset(bound: object) -> int:
    """Older releases have no such field, which only saves the hooks a little time."""
    try:
        return _offset(bound, "asyncOp", {1: True, 0: False}, mask=0xFF)
    except (AttributeError, guard.UnsupportedError):
        return -1


def prefix(store: object) -> bytes:
    """That of a PrefixStore, which Python cannot ask for."""
    return _string(_peek(_address(store) + _prefix_offset()))


def _peek(address: int) -> int:
    word: int = native.adapter().ranktape_torch_peek(address)
    return word


def _address(bound: object) -> int:
    return _peek(native.holder(bound))


def _offset(bound: object, field: str, values: Mapping[int, object], mask: int = -1) -> int:
    """Where `bound` holds each of the numbers once its `field` is given their value."""
    offsets = list(_OFFSETS)
    # Twice, so that memory beyond the object cannot agree by chance.
    for number, value in [*values.items()] * 2:
        setattr(bound, field, value)
        offsets = [at for at in offsets if _peek(_address(bound) + at) & mask == number]
    if not offsets:
        raise guard.UnsupportedError(f"this PyTorch's {type(bound).__name__}.{field} is unknown")
    return offsets[0]


def _string(address: int) -> bytes:
    text = b""
    while b"\0" not in text and len(text) < _MAX_PREFIX:
        text += bytes(ctypes.c_uint64(_peek(address + len(text))))
    return text.partition(b"\0")[0]


@native.once
def _prefix_offset() -> int:
    import torch

    c10d: Any = torch._C._distributed_c10d
    store = c10d.PrefixStore("measured", c10d.HashStore())
    # Both of libstdc++'s strings begin with a pointer to their characters.
    for offset in _OFFSETS:
        if _string(_peek(_address(store) + offset)) == b"measured":
            return offset
    raise guard.UnsupportedError("this PyTorch's PrefixStore is unknown")
