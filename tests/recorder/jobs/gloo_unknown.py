"""Runs on Gloo in several processes, each of which first changes PyTorch in some way."""

import multiprocessing
import os
import sys

import torch
import torch.distributed as dist

c10d = dist.distributed_c10d


def unchanged():
    pass


def moved_field():
    class BroadcastOptions:
        """Where the C++ object should be, this has a pointer to something else, or none."""

    torch._C._distributed_c10d.BroadcastOptions = BroadcastOptions


def renamed_parameter():
    import inspect

    original = c10d._new_process_group_helper
    signature = inspect.signature(original)
    first, *rest = signature.parameters.values()
    original.__signature__ = signature.replace(parameters=[first.replace(name="size"), *rest])


def unseen_constructor():
    # The adapter takes every group for the one that it makes for itself.
    sys.modules["ranktape_torch.gloo"]._next.is_own = True


def fake_backend():
    from torch.testing._internal.distributed import fake_pg

    dist.init_process_group("fake", store=fake_pg.FakeStore(), rank=0, world_size=1)
    dist.all_reduce(torch.ones(1))
    dist.destroy_process_group()


def torchcomms_backend():
    class _BackendWrapper:
        """Has the methods of torchcomms' class that the adapter asks."""

        def get_comm(self):
            return self

        def get_backend(self):
            return "nccl"

    sys.modules["ranktape_torch.groups"]._watch(_BackendWrapper(), "world")


def checked_calls():
    dist.set_debug_level(dist.DebugLevel.DETAIL)


def run(change):
    change()
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    tensor = torch.ones(3)
    dist.all_reduce(tensor)
    own = dist.ProcessGroupGloo(dist.HashStore(), 0, 1)
    own.allreduce([tensor]).get_future().wait()
    print(change.__name__, os.getpid(), tensor.sum().item(), flush=True)


if __name__ == "__main__":
    changes = [moved_field, renamed_parameter, unseen_constructor, fake_backend, checked_calls]
    for change in [unchanged, *changes, torchcomms_backend]:
        process = multiprocessing.get_context("fork").Process(target=run, args=(change,))
        process.start()
        process.join()
