"""Takes the adapter's hooks out of a running job and puts them back.

Two processes of one job differ in speed by more than the 1% that is to be measured. One process
does not differ from itself. What stays in place is the preload, whose libc hooks pass Gloo's calls
on sockets straight on.
"""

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


class Switch:
    """Make it before the first group, and `learn` once the job has made each of its calls."""

    def __init__(self) -> None:
        # Its tables of imports and its vtables are in the two mappings that end the library.
        *_, (begin, _, _), (_, end, _) = _mappings("/libtorch_cpu.so")
        self._begin = begin
        words = (ctypes.c_uint64 * ((end - begin) // 8)).from_address(begin)
        self._words = numpy.ctypeslib.as_array(words)
        self._before = self._words.copy()
        self._is_on = True

    def learn(self) -> None:
        adapter = _mappings("/libranktape_pytorch.so")
        in_adapter = (self._words >= adapter[0][0]) & (self._words < adapter[-1][1])
        self._slots = numpy.flatnonzero(in_adapter & (self._words != self._before))
        if not self._slots.size:
            sys.exit("the adapter has put no hooks in this PyTorch")
        self._other_words = self._before[self._slots]
        size = ctypes.c_size_t(self._words.nbytes)
        _libc.mprotect(ctypes.c_void_p(self._begin), size, mmap.PROT_READ | mmap.PROT_WRITE)
        self._other_hooks: list[dict[int, Any]] = [{}, {}]
        autograd: Any = torch.autograd
        backward = autograd._engine_run_backward
        self._other_backward = getattr(backward, "__wrapped__", backward)

    def set(self, on: bool) -> None:
        if on == self._is_on:
            return
        self._is_on = on
        words = self._words[self._slots]
        self._words[self._slots], self._other_words = self._other_words, words

        autograd: Any = torch.autograd
        backward = autograd._engine_run_backward
        autograd._engine_run_backward, self._other_backward = self._other_backward, backward

        optimizers = sys.modules["torch.optim.optimizer"]
        tables = optimizers._global_optimizer_pre_hooks, optimizers._global_optimizer_post_hooks
        for i, table in enumerate(tables):
            hooks = dict(table)
            table.clear()
            table.update(self._other_hooks[i])
            self._other_hooks[i] = hooks
