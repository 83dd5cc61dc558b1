"""Uses expandable segments, and replays a CUDA graph that holds a collective. It has one rank."""

import sys

import torch
import torch.distributed as dist

MIB = 1 << 20


def allocate(mebibytes):
    return torch.empty(mebibytes * MIB, dtype=torch.uint8, device="cuda")


for size in (30, 200):  # A fault refuses the first, and the second does not fit.
    try:
        allocate(size)
    except torch.OutOfMemoryError:
        print("refused", size)
# One tensor spans several blocks.
large = allocate(50).fill_(1)
print("sum", large[::MIB].sum().item())
del large
torch.cuda.empty_cache()
print("reserved", torch.cuda.memory_reserved())

dist.init_process_group("nccl", f"file://{sys.argv[1]}", rank=0, world_size=1)
value = torch.ones(4, device="cuda")
dist.all_reduce(value)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    doubled = value * 2
    dist.all_reduce(doubled, async_op=True).wait()  # captured
    value.copy_(doubled)
print("captured", value[0].item())
for _ in range(3):
    graph.replay()  # launched
print("replayed", value[0].item())
del graph
dist.destroy_process_group()
