"""Trains on two ranks, eager and compiled. Each case makes STEPS steps, and returns its weights."""

import io
import multiprocessing
import sys
import warnings

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from compiling import backend, case, compiled, digest
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel
from training import STEPS, Lion


def build(device):
    layers = [torch.nn.Linear(*sizes) for sizes in [(8, 512), (512, 512), (512, 8)]]
    return torch.nn.Sequential(*layers).to(device)


def train(model, device, step=None):
    optimizer = Lion(list(model.parameters()))
    step = step(optimizer) if step else optimizer.step
    torch.manual_seed(dist.get_rank())
    for _ in range(STEPS):
        optimizer.zero_grad()
        model(torch.randn(2, 8).to(device)).square().sum().backward()
        step()
    return model.parameters()


def eager(device):
    return train(DistributedDataParallel(build(device)), device)


def with_a_communication_hook(device):
    model = DistributedDataParallel(build(device))
    model.register_comm_hook(None, default_hooks.allreduce_hook)
    return train(model, device)


def compiled_ddp(device):
    # The buckets are small enough for Dynamo to split the graph between them.
    model = DistributedDataParallel(build(device), bucket_cap_mb=1)
    model = torch.compile(model, backend=backend)
    return train(model, device, lambda optimizer: compiled(optimizer.step, fullgraph=True))


def functional_collectives(device):
    def step(optimizer):
        for p in optimizer.param_groups[0]["params"]:
            p.grad.copy_(functional.all_reduce(p.grad, "sum", dist.group.WORLD))
        optimizer.step()

    step = compiled(step, fullgraph=True)
    return train(build(device), device, lambda optimizer: lambda: step(optimizer))


def futures_in_compiled_code(device):
    def step(optimizer):
        gradient = optimizer.param_groups[0]["params"][0].grad
        future = dist.all_reduce(gradient, async_op=True).get_future()
        # Otherwise timing decides which thread runs the callback, and so whether Dynamo sees it.
        future.wait()
        torch.futures.collect_all([future.then(lambda _: None)]).wait()
        optimizer.step()

    step = compiled(step)
    return train(build(device), device, lambda optimizer: lambda: step(optimizer))


def run(rank, kind, names):
    # Both ranks would write each warning to the same stream, in any order.
    if rank > 0:
        warnings.simplefilter("ignore")
        torch._logging.set_logs(all=50)
    device = torch.device("cuda", rank) if kind == "nccl" else torch.device("cpu")
    if kind == "nccl":
        torch.cuda.set_device(device)
    dist.init_process_group(kind, store=dist.FileStore("store", 2), rank=rank, world_size=2)
    said = io.StringIO()
    for name in names:
        with case(f"{rank} {name}", said):
            print(rank, name, "weights", digest(globals()[name](device)), file=said)
    dist.destroy_process_group()
    with open(f"said{rank}", "w") as file:
        file.write(said.getvalue())


if __name__ == "__main__":
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=run, args=(rank, sys.argv[1], sys.argv[2:])) for rank in (0, 1)]
    for process in ranks:
        process.start()
    for rank, process in enumerate(ranks):
        process.join()
        with open(f"said{rank}") as file:
            print(file.read(), "exit code", process.exitcode)
