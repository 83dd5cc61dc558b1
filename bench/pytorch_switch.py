"""Takes the adapter's hooks out of a running job and puts them back.

Two processes of one job differ in speed by more than the 1% that is to be measured. One process
does not differ from itself. What stays in place is the preload, whose libc hooks pass Gloo's calls
on sockets straight on.
"""

import collections
import ctypes
import mmap
import sys
from typing import Any

import numpy
import torch

_libc = ctypes.CDLL(None)


def _mappings(library: str) -> list[tuple[int, int, str]]:
    with open("/proc/self/maps") as lines:
        rows = [line.split() for line in lines if line.rstrip().endswith(library)]
    spans = [[int(end, 16) for end in row[0].split("-")] for row in rows]
    return [(begin, end, row[1]) for (begin, end), row in zip(spans, rows, strict=True)]


def _words(begin: int, end: int) -> Any:
    return numpy.ctypeslib.as_array((ctypes.c_uint64 * ((end - begin) // 8)).from_address(begin))


def _step_taps() -> list[tuple[ctypes.c_uint64, int]]:
    """The slots of the methods that step_taps.cc has tapped, and their original functions."""
    native = sys.modules["ranktape_torch.native"]
    engine: Any = vars(torch._C)["_ImperativeEngine"]
    slots = []
    for method in (collections.OrderedDict.values, engine.run_backward):
        address = ctypes.addressof(native.definition(method))
        if address in native.originals:
            slot = ctypes.c_uint64.from_address(address + native.MethodDefinition.function.offset)
            slots.append((slot, native.originals[address]))
    return slots


class Switch:
    """Make it before the first group, and `learn` once the job has made each of its calls."""

    def __init__(self) -> None:
        # Its tables of imports and its vtables are somewhere after its code.
        mappings = _mappings("/libtorch_cpu.so")
        code = max(end for _, end, access in mappings if "x" in access)
        self._before = {b: _words(b, end).copy() for b, end, _ in mappings if b >= code}
        self._is_on = True

    def learn(self) -> None:
        adapter = _mappings("/libranktape_pytorch.so")
        # Each slot that holds a hook, and the value that it does not hold now.
        self._slots: list[tuple[ctypes.c_uint64, int]] = []
        for begin, before in self._before.items():
            words = _words(begin, begin + before.nbytes)
            hooked = (words >= adapter[0][0]) & (words < adapter[-1][1]) & (words != before)
            for index in map(int, numpy.flatnonzero(hooked)):
                address = begin + 8 * index
                page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
                _libc.mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
                self._slots.append((ctypes.c_uint64.from_address(address), int(before[index])))
        if not self._slots:
            sys.exit("the adapter has put no hooks in this PyTorch")
        self._slots += _step_taps()

    def set(self, on: bool) -> None:
        # Every kind pays for a switch, which disturbs the caches.
        self._flip()
        if on != self._is_on:
            self._flip()

    def _flip(self) -> None:
        self._is_on = not self._is_on
        for i, (slot, other) in enumerate(self._slots):
            self._slots[i] = (slot, slot.value)
            slot.value = other
