"""Trains in many ways, eager and compiled. Each case makes STEPS steps, and returns its weights."""

import functools
import queue
import sys
import threading
from concurrent import futures

import torch
from compiling import case, compiled, digest

STEPS = 4


class Lion(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                p.copy_(p * 0.99 - group["lr"] * p.grad / (p.grad.abs().sqrt() + 0.1))


class Breaking(torch.optim.Optimizer):
    """Wraps another optimizer, and breaks the graph in the middle of its step."""

    def __init__(self, params):
        self.inner = Lion(params)
        super().__init__(self.inner.param_groups, {})

    def step(self):
        torch._dynamo.graph_break()
        self.inner.step()


def build(kind, dtype=torch.float32):
    model = torch.nn.Linear(8, 4).to(dtype)
    return model, kind(list(model.parameters()))


def backward(model):
    model(torch.randn(2, 8, dtype=model.weight.dtype)).square().sum().backward()


def train(kind, make_step, dtype=torch.float32):
    model, optimizer = build(kind, dtype)
    step = make_step(optimizer)
    for _ in range(STEPS):
        optimizer.zero_grad()
        backward(model)
        step()
    return model.parameters()


def whole(kind):
    model, optimizer = build(kind)

    @compiled
    def step(batch):
        optimizer.zero_grad()
        model(batch).square().sum().backward()
        optimizer.step()

    for size in range(STEPS):
        step(torch.randn(2 + size // 2, 8))
    return model.parameters()


def eager():
    return train(torch.optim.AdamW, lambda optimizer: optimizer.step)


def own_method():
    return train(Lion, lambda optimizer: compiled(optimizer.step))


def own_method_as_full_graph():
    return train(Lion, lambda optimizer: compiled(optimizer.step, fullgraph=True))


def own_call_as_full_graph():
    return train(Lion, lambda optimizer: compiled(lambda: optimizer.step(), fullgraph=True))


def builtin_method():
    return train(torch.optim.Adam, lambda optimizer: compiled(optimizer.step))


def builtin_call():
    kind = functools.partial(torch.optim.SGD, lr=0.1, momentum=0.9)
    return train(kind, lambda optimizer: compiled(lambda: optimizer.step()))


def nested():
    return train(Breaking, lambda optimizer: compiled(optimizer.step))


def own_whole_step():
    return whole(Lion)


def builtin_whole_step():
    return whole(functools.partial(torch.optim.SGD, lr=0.01))


def two_optimizers():
    def make_step(first):
        second = Lion(first.param_groups[0]["params"], lr=0.01)
        return compiled(lambda: (first.step(), second.step()), fullgraph=True)

    return train(Lion, make_step)


def scheduled():
    def make_step(optimizer):
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
        return compiled(lambda: (optimizer.step(), scheduler.step()))

    return train(Lion, make_step)


def with_the_jobs_hooks():
    module = sys.modules["torch.optim.optimizer"]
    calls = []
    with module.register_optimizer_step_post_hook(lambda *_: calls.append(1)) as handle:
        weights = own_method_as_full_graph()
        print("hooks", handle.id, len(module._global_optimizer_post_hooks), len(calls))
    return weights


def compiled_autograd():
    with torch._dynamo.config.patch(compiled_autograd=True):
        return own_whole_step()


def finalizers():
    """An optimizer and a SystemExit are freed in compiled code."""

    def step(optimizer, others):
        others.clear()
        try:
            sys.exit(1)
        except SystemExit:
            optimizer.step()

    def make_step(optimizer):
        others = [Lion([torch.ones(1)])]
        others[0].load_state_dict(others[0].state_dict())
        return functools.partial(compiled(step), optimizer, others)

    return train(Lion, make_step)


def hooked_functions():
    """Calls each of the Python functions that the recorder taps, from compiled code."""
    model, optimizer = build(Lion)
    saved = model.state_dict(), optimizer.state_dict()
    batches, ready = queue.Queue(), threading.Event()
    ready.set()

    def step(future):
        ready.wait()
        futures.wait([future])
        batch = batches.get() * future.result()
        model.load_state_dict(saved[0])
        optimizer.load_state_dict(saved[1])
        model(batch).sum().backward()
        optimizer.step()

    # On Python 3.11, a tapped function that is inlined has one more guard, which never fails.
    step = compiled(step, guards=False)
    with futures.ThreadPoolExecutor(1) as pool:
        for _ in range(STEPS):
            batches.put(torch.randn(2, 8))
            future = pool.submit(torch.ones, 8)
            # Whether a wait has to block decides which frames Dynamo meets.
            future.result()
            step(future)
    return model.parameters()


def inductor():
    """Its fused kernel rounds once, where eager bf16 rounds after each operation."""
    return train(Lion, lambda optimizer: torch.compile(optimizer.step), torch.bfloat16)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with case(name):
            print(name, "weights", digest(globals()[name]()))
