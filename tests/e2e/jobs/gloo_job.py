"""Small Gloo jobs of three forked ranks: gloo_job.py MODE STORE_FILE.

A comment at the end of a line names that line for the tests.
"""

import contextlib
import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist

RANKS = 3


def healthy(rank):
    """Calls that would be faults on NCCL, or look like faults."""
    after, before = (rank + 1) % RANKS, (rank - 1) % RANKS
    for work in [dist.irecv(torch.zeros(4), before), dist.isend(torch.ones(4), after)]:
        work.wait()
    dist.all_gather_object([None] * RANKS, "x" * rank)
    sizes = [rank + 1] * RANKS
    dist.all_to_all_single(torch.zeros(6), torch.zeros(sum(sizes)), [1, 2, 3], sizes)
    anyone = dist.new_group()
    for _ in range(RANKS - 1 if rank == 0 else 0):
        dist.recv(torch.zeros(2), group=anyone)
    if rank > 0:
        dist.send(torch.zeros(2), 0, group=anyone)
    dist.monitored_barrier()
    spare = dist.new_group()
    with contextlib.suppress(RuntimeError):
        dist.irecv(torch.zeros(1), before, spare).wait(timedelta(seconds=2))


def swap_groups(rank, seconds=0):
    timeout = timedelta(seconds=seconds)
    groups = [dist.new_group() for _ in range(2)]
    dist.barrier()
    if rank == 0:
        dist.all_reduce(torch.zeros(4), group=groups[1], async_op=True).wait(timeout)  # swapped
    for group in groups:
        dist.all_reduce(torch.zeros(4), group=group)


def time_out(rank):
    swap_groups(rank, seconds=3)


def fail(rank):
    if rank == 1:
        raise KeyError("label")  # raises


def leave(rank):
    if rank == 2:
        sys.exit(0)  # leaves


def main():
    for rank in range(RANKS):
        if os.fork() == 0:
            store = f"file://{sys.argv[2]}"
            dist.init_process_group("gloo", store, rank=rank, world_size=RANKS)
            dist.barrier()
            globals()[sys.argv[1]](rank)
            dist.all_reduce(torch.zeros(8))
            dist.destroy_process_group()
            return
    sys.exit(any([os.wait()[1] for _ in range(RANKS)]))


main()
