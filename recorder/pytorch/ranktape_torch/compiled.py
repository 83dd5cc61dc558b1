"""Counts the optimizer steps that torch.compile has compiled into a graph.

Such a step runs none of the optimizer's Python code, so steps.py cannot see it. This module watches
Dynamo while it traces, notes which graphs contain the end of a step, and counts a step whenever one
of those graphs runs. Dynamo does not trace its own code, so neither the graph nor its guards
change.
"""

from __future__ import annotations

import functools
import sys
import weakref
from typing import Any

from ranktape_torch import native, state, steps, taps, weak

SUBJECT = "compiled steps"

# The optimizers whose steps end in each graph that is being traced, each with the number of steps
# that the graph had begun by then and not ended.
_ends: weak.Map[list[tuple[weakref.ref[object], int]]] = weak.Map()


def install() -> None:
    import torch._guards

    # Importing torch._dynamo here would take a second.
    taps.around(torch._guards.TracingContext.__init__, SUBJECT, _beginning_to_trace)


def _beginning_to_trace(*_: object, **__: object) -> taps.Around:
    if "torch._dynamo.symbolic_convert" in sys.modules:
        from torch._dynamo.output_graph import OutputGraph
        from torch._dynamo.symbolic_convert import InliningInstructionTranslator

        taps.around(InliningInstructionTranslator.__init__, SUBJECT, _inlining)
        taps.around(OutputGraph.install_global_unsafe, SUBJECT, _installing)
    yield


def _inlining(
    _: object, parent: Any, code: Any, symbolic_locals: Any, *__: object, **___: object
) -> taps.Around:
    # PyTorch calls this empty method after each step(), for its own profiler to see.
    if code.co_name != "_optimizer_step_code":
        return
    yield
    optimizer = symbolic_locals[code.co_varnames[0]].value
    graph, depth = parent.output, 0
    # The outermost function has a real frame when the graph runs, and is counted then.
    while getattr(parent, "parent", None) is not None:
        depth += steps.is_wrapper(parent.f_code)
        parent = parent.parent
    _ends[graph] = [*(_ends.get(graph) or []), (weakref.ref(optimizer), depth)]


def _installing(graph: object, name: str, value: object) -> taps.Around:
    if name.startswith("__compiled_fn") and (ends := _ends.get(graph)):
        taps.around(value, SUBJECT, functools.partial(_running, ends))
    yield


def _running(ends: list[tuple[weakref.ref[object], int]], *_: object, **__: object) -> taps.Around:
    if isinstance((yield), BaseException):
        return
    native.adapter().ranktape_torch_set_fast_path(None, None)
    for reference, depth in ends:
        optimizer = reference()
        if optimizer is not None:
            state.after_step(optimizer)
        if not steps.is_nested(taps.caller(), depth):
            # The graph may have outlived its optimizer, and serve another of the same kind.
            steps.count(_running if optimizer is None else optimizer)
