"""Measures where this PyTorch keeps the fields that the hooks read, on objects made for that.

Nothing is assumed from a release's number, and an address that is not mapped reads as zeros.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any

from ranktape_torch import guard, native

_WORD = 8
# The fields that matter all come early in their objects.
_OFFSETS = range(0, 128, _WORD)
_MAX_PREFIX = 1024


def options() -> ctypes.Array[ctypes.c_int]:
    """An `OptionsLayout` of `gloo_calls.h`."""
    import torch

    c10d: Any = torch._C._distributed_c10d
    names = ("SUM", "AVG", "PRODUCT", "MIN", "MAX")
    types = {number: getattr(c10d.ReduceOp, name) for number, name in enumerate(names)}
    reductions = {
        _offset(getattr(c10d, f"{kind}Options")(), "reduceOp", types, mask=0xFF)
        for kind in ("Allreduce", "AllreduceCoalesced", "Reduce", "ReduceScatter")
    }
    if len(reductions) > 1:
        raise guard.UnsupportedError("this PyTorch's options keep reduceOp in several places")
    roots = [
        _offset(getattr(c10d, f"{kind}Options")(), "rootRank", {n: n for n in (3, 1 << 40)})
        for kind in ("Broadcast", "Reduce", "Gather", "Scatter")
    ]
    # In the order of tape/operations.h.
    kinds = ["", "Allreduce", "Broadcast", "Reduce", "Allgather", "ReduceScatter", "AllToAll"]
    kinds += ["Gather", "Scatter", "", "", "Barrier"]
    offsets = [*reductions, *roots, *(_async_offset(c10d, kind) for kind in kinds)]
    return (ctypes.c_int * len(offsets))(*offsets)


def _async_offset(c10d: Any, kind: str) -> int:
    """Older releases have no such field, which only saves the hooks a little time."""
    try:
        bound = getattr(c10d, f"{kind}Options")()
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
