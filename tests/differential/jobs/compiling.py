"""What the jobs share: a torch.compile that prints all that Dynamo did, and a hash of weights."""

import contextlib
import gc
import hashlib
import re

import torch
import torch._dynamo

_said = []


def _say(text):
    _said.append(re.sub(r"0x[0-9a-f]+|\d{9,}", "ADDRESS", str(text)))


def _kind(guard):
    return getattr(guard.create_fn, "func", guard.create_fn).__name__


def backend(graph, _inputs):
    _say(f"graph {graph.code}")
    return graph.forward


def compiled(function, fullgraph=False, guards=True):
    def export(made):
        if guards:
            _say(f"guards {sorted(f'{g.name} {_kind(g)}' for g in made)}")

    return torch._dynamo.optimize(
        backend,
        nopython=fullgraph,
        guard_export_fn=export,
        guard_fail_fn=lambda failure: _say(f"recompiled {failure.reason}"),
    )(function)


def digest(tensors):
    data = b"".join(t.detach().float().cpu().numpy().tobytes() for t in tensors)
    return hashlib.sha256(data).hexdigest()[:16]


@contextlib.contextmanager
def case(name, file=None):
    torch._dynamo.reset()
    # Dynamo would count the frames of any finalizers that ran in compiled code.
    gc.collect()
    gc.disable()
    torch._dynamo.utils.counters.clear()
    torch.manual_seed(0)
    _said.clear()
    yield
    kinds = ["stats", "graph_break", "compiled_autograd"]
    # Compiled autograd makes Dynamo look at SymPy's frames, which SymPy runs in a random order.
    if not torch._dynamo.utils.counters["compiled_autograd"]:
        kinds += ["frames", "unimplemented"]
    for kind in kinds:
        _say(f"{kind} {dict(torch._dynamo.utils.counters[kind])}")
    for text in _said:
        print(name, text, file=file)
