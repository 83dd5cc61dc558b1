"""Trains with DDP on two ranks, and makes something happen on rank 1's GPU: events.py EVENT."""

import ctypes
import os
import sys

import torch
import torch.distributed as dist
from meeting import DEVICE, FOLDER, RANK, RANKS

EVENT = sys.argv[1]


def keep_gpu_busy(seconds: int) -> None:
    if "RANKTAPE_SIM_DIR" not in os.environ:
        torch.cuda._sleep(seconds * 2 * 10**9)
        return
    # The simulator has no such kernel, and a host function holds a stream just as well.
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    process = ctypes.CDLL(None)
    process.cudaLaunchHostFunc(stream, process.sleep, ctypes.c_void_p(seconds))


torch.cuda.set_device(DEVICE)
dist.init_process_group("nccl", init_method=f"file://{FOLDER}/store", rank=RANK, world_size=RANKS)
layers = torch.nn.Sequential(torch.nn.Embedding(100, 64), torch.nn.Linear(64, 64))
model = torch.nn.parallel.DistributedDataParallel(layers.cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
flag = torch.zeros(1, device="cuda")
for step in range(3000 if EVENT == "run-ahead" else 8):
    event = EVENT if (RANK, step) == (1, 4) else ""
    tokens = torch.randint(100, (16,), device="cuda") + (100 if event == "bad-index" else 0)
    if event == "oom":
        torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
    if event in ("slow-kernel", "endless-kernel"):
        keep_gpu_busy(4 if event == "slow-kernel" else 3600)
    optimizer.zero_grad()
    loss = model(tokens).square().mean()
    loss.backward()
    if event != "run-ahead":
        dist.all_reduce(flag)
    optimizer.step()
    if EVENT != "run-ahead":
        loss.item()
dist.destroy_process_group()
