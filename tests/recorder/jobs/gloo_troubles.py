"""Gets each rank into its own kind of trouble on Gloo. The last rank never helps any of them.

A comment that ends a line names that line for the test.
"""

import os
import signal
import sys

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

ones = torch.ones


def step():
    torch.optim.SGD([torch.nn.Parameter(ones(1))], lr=0.1).step()


def in_init(_):
    dist.new_group([0, IDLE], use_local_synchronization=True)  # init


def in_backward(pair):
    model = two_buckets(pair)
    loss = model(ones(1, 40)).sum()
    loss.backward()  # backward


def in_recv(pair):
    dist.recv(ones(1), IDLE, group=pair)  # recv


def in_future(pair):
    future = dist.all_reduce(ones(1), group=pair, async_op=True).get_future()
    torch.futures.wait_all([future.then(lambda done: done.value())])  # future


def in_monitored_barrier(pair):
    dist.monitored_barrier(pair)  # monitored


def in_destroy(_):
    own = dist.ProcessGroupGloo(dist.PrefixStore("own", STORE), 0, 2)
    own.allreduce([ones(1)])
    del own  # destroy


def killed_at_call(_):
    alone = dist.ProcessGroupGloo(dist.HashStore(), 0, 1)
    for _ in range(5):
        alone.allreduce([ones(1)]).wait()  # call


def killed_at_step(_):
    for _ in range(5):
        step()  # step


def out_of_memory(_):
    ones(1 << 20)
    step()
    ones(8)
    try:
        ones(1 << 20)  # large
    except RuntimeError as error:
        print(f"{error} Then {ones(1 << 20).sum():.0f}", flush=True)


def two_buckets(pair):
    layers = torch.nn.Sequential(*(torch.nn.Linear(40, n, bias=False) for n in (40, 3)))
    model = DistributedDataParallel(layers, process_group=pair, bucket_cap_mb=0.0001)
    model(ones(1, 40)).sum().backward()
    return model


def idle(pairs):
    """Joins the first bucket of the second pass, and nothing after it."""
    pair = pairs[TROUBLES.index(in_backward)]
    two_buckets(pair)(ones(1, 40))
    dist.all_reduce(ones(120), group=pair)
    return dist.ProcessGroupGloo(dist.PrefixStore("own", STORE), 1, 2)


TROUBLES = [in_init, in_backward, in_recv, in_future, in_monitored_barrier, in_destroy]
TROUBLES += [killed_at_call, killed_at_step, out_of_memory]
IDLE = len(TROUBLES)

if __name__ == "__main__":
    # The first optimizer imports much more, which the ranks can share.
    torch.optim.SGD([torch.nn.Parameter(ones(1))], lr=0.1)
    rank = next((rank for rank in range(IDLE) if os.fork() == 0), IDLE)
    STORE = dist.FileStore(f"{sys.argv[1]}/store")
    dist.init_process_group("gloo", store=STORE, rank=rank, world_size=IDLE + 1)
    pairs = [dist.new_group([other, IDLE]) for other in range(IDLE)]
    kept = idle(pairs) if rank == IDLE else TROUBLES[rank](pairs[rank])
    signal.pause()
