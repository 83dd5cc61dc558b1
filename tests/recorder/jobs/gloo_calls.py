"""Makes every kind of call on Gloo, and waits in every way, on two ranks.

A comment that ends a line names that line for the test.
"""

import contextlib
import json
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

ones = torch.ones


def collectives(rank):
    dist.all_reduce(ones(8, 4))  # matrix
    dist.all_reduce(ones((), dtype=torch.int64), dist.ReduceOp.MAX)  # scalar
    dist.all_reduce(ones(3, dtype=torch.bool), dist.ReduceOp.BAND)  # bitwise
    dist.all_reduce(ones(3, 3).to_sparse())  # sparse
    dist.all_reduce_coalesced([ones(2), ones(3)], dist.ReduceOp.PRODUCT)  # coalesced
    dist.broadcast(ones(2, 5, dtype=torch.bfloat16), 1)  # broadcast
    dist.reduce(ones(6, dtype=torch.float64), 1, dist.ReduceOp.MIN)  # reduce
    dist.all_gather([ones(3, 2), ones(3, 2)], ones(3, 2))  # all_gather
    dist.all_gather_into_tensor(ones(4), ones(2))  # all_gather_base
    dist.reduce_scatter_tensor(ones(3), ones(6))  # reduce_scatter
    blocks = [ones(7), ones(7)] if rank == 1 else None
    dist.gather(ones(7), blocks, 1)  # gather
    dist.scatter(ones(7), blocks, 1)  # scatter
    dist.all_to_all_single(ones(6), ones(6))  # even
    sent, received = ([1, 1], [1, 3]) if rank == 0 else ([3, 2], [1, 2])
    dist.all_to_all_single(ones(sum(received)), ones(sum(sent)), received, sent)  # uneven
    with contextlib.suppress(RuntimeError):
        dist.all_gather([ones(1), ones(1)], ones(2))  # refused
    dist.barrier()  # barrier
    dist.monitored_barrier()  # monitored


def exchanges(rank):
    if rank == 0:
        dist.send(ones(7, 1), 1, tag=5)  # send
        dist.send(ones(2), 1)
    else:
        dist.recv(ones(7, 1), 0, tag=5)  # recv
        dist.recv(ones(2))  # any


def waits():
    work = dist.all_reduce(ones(9), async_op=True)  # early
    dist.barrier()
    work.wait()  # late
    work = dist.all_reduce(ones(10), async_op=True)  # polled
    while not work.is_completed():  # poll
        time.sleep(0.001)
    future = dist.all_reduce(ones(11), async_op=True).get_future()  # promised
    future.then(lambda done: done.value()).wait()  # future


def groups(rank, store):
    pair = dist.new_group([0, 1], group_desc="pair")
    alone = dist.new_group([1], group_desc="alone")
    dist.all_reduce(ones(1), group=pair)  # pair
    if rank == 1:
        dist.broadcast(ones(1), 1, group=alone)  # alone
    own = dist.ProcessGroupGloo(dist.PrefixStore(f"own{rank}", store), 0, 1)
    own.allreduce([ones(1)]).wait()  # own
    shared = dist.ProcessGroupGloo(dist.PrefixStore("shared", store), rank, 2)
    shared.allreduce([ones(1)]).wait()  # shared


def train(hook):
    layers = torch.nn.Sequential(torch.nn.Linear(40, 40), torch.nn.Linear(40, 3))
    model = DistributedDataParallel(layers, bucket_cap_mb=0.0001)
    if hook:
        model.register_comm_hook(None, hook)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        loss = model(ones(2, 40)).sum()
        loss.backward()  # backward
        optimizer.step()


def failures(rank):
    """Rank 1 joins no call on these groups: it stays silent on one, and closes the other."""
    silent = dist.new_group([0, 1], group_desc="silent")
    closed = dist.new_group([0, 1], group_desc="closed")
    model = DistributedDataParallel(torch.nn.Linear(2, 2), process_group=closed)
    if rank == 1:
        dist.barrier()
        dist.destroy_process_group(closed)
        del model, closed
        dist.barrier()
        return []
    errors = []
    try:
        dist.irecv(ones(1), 1, group=silent).wait(timedelta(milliseconds=50))  # timeout
    except RuntimeError as error:
        errors.append(str(error))
    dist.barrier()
    try:
        model(ones(1, 2)).sum().backward()  # lost
    except RuntimeError as error:
        errors.append(str(error))
    dist.barrier()
    return errors


def main(rank, folder):
    store = dist.FileStore(f"{folder}/store", 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2)  # first
    collectives(rank)
    exchanges(rank)
    waits()
    groups(rank, store)
    splits = hasattr(dist.ProcessGroup, "split_group")
    if splits:
        dist.group.WORLD.split_group([rank], group_desc="half").allreduce([ones(1)]).wait()
    train(None)
    train(allreduce_hook)
    dist.barrier()
    dist.destroy_process_group()
    again = dist.PrefixStore("again", store)
    dist.init_process_group("gloo", store=again, rank=rank, world_size=2)  # second
    if errors := failures(rank):
        print(json.dumps({"version": torch.__version__, "splits": splits, "errors": errors}))
    dist.destroy_process_group()


if __name__ == "__main__":
    # The first optimizer imports much more, which the ranks can share.
    torch.optim.SGD([torch.nn.Parameter(ones(1))], lr=0.1)
    torch.multiprocessing.start_processes(main, (sys.argv[1],), nprocs=2, start_method="fork")
