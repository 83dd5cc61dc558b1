"""Calls NCCL on two ranks without a single kernel, so that any release runs on the simulator.

A comment that ends a line names that line for the test.
"""

import sys

import torch
import torch.distributed as dist


def empty(*shape):
    return torch.empty(shape, device="cuda")


def main(rank, folder):
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", f"file://{folder}/store", rank=rank, world_size=2)
    pair = dist.new_group([0, 1], group_desc="pair")
    dist.all_reduce(empty(8, 4))  # matrix
    dist.broadcast(empty(2, 5), 1, group=pair)  # broadcast
    dist.all_gather_into_tensor(empty(4), empty(2))  # all_gather_base
    dist.reduce_scatter_tensor(empty(3), empty(6))  # reduce_scatter
    dist.all_to_all_single(empty(6), empty(6))  # even
    (dist.recv if rank else dist.send)(empty(7, 1), 1 - rank)  # exchange
    try:
        torch.empty(1 << 20, device="cuda")  # large
    except torch.cuda.OutOfMemoryError:
        print(f"rank {rank} of {torch.__version__} ran out of memory", flush=True)
    torch.cuda.synchronize()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(main, (sys.argv[1],), nprocs=2, start_method="fork")
