"""Common bugs of PyTorch jobs: everyday_bugs.py BUG RANKS BACKEND.

It imports torch once and forks its ranks, which is much quicker than torchrun. The line to blame
for each bug ends in a comment with the bug's name.
"""

import datetime
import os
import socket
import sys
import threading

import torch
import torch._dynamo  # Each rank's optimizer would import it.
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

BUG, RANKS, BACKEND = sys.argv[1], int(sys.argv[2]), sys.argv[3]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6))
        self.head = nn.Linear(6, 3)

    def forward(self, batch, uses_head=True):
        hidden = self.trunk(batch)
        if uses_head:
            hidden = self.head(hidden)  # unused
        return hidden.sum()


def train(rank, device):
    model = DistributedDataParallel(Network().to(device))  # one-gpu
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(4):
        strikes = (rank, step) == (1, 3)
        batch = torch.ones(2, 4, device=device)
        if strikes and BUG == "finally":
            raise KeyError("label")  # finally
        loss = model(batch, not (strikes and BUG == "unused"))
        loss.backward()
        optimizer.step()
        dist.all_reduce(loss.detach().double())
    if rank == 0 and BUG == "validate":
        model(batch).item()  # validate


def main(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(RANKS))
    device = "cpu" if BACKEND == "gloo" else f"cuda:{0 if BUG == 'one-gpu' else rank}"
    if BACKEND == "nccl":
        torch.cuda.set_device(device)
    size = RANKS + (BUG == "absent")
    timeout = datetime.timedelta(seconds=5 if BUG in ("late", "absent") else 600)
    dist.init_process_group(BACKEND, rank=rank, world_size=size, timeout=timeout)  # absent
    if rank == 0 and BUG == "late":
        threading.Event().wait()  # late
    if BUG == "groups":
        dist.new_group([rank])  # groups
    try:
        train(rank, device)
    finally:
        if BUG not in ("late", "one-gpu"):
            dist.all_reduce(torch.ones(5, device=device))
            torch.ones(1, device=device).item()
    dist.destroy_process_group()


if __name__ == "__main__":
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(probe.getsockname()[1]))
    torch.multiprocessing.start_processes(main, nprocs=RANKS, start_method="fork")
