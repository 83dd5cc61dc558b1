"""A DDP trainer that resumes exactly, and saves when all ranks have agreed on a SIGTERM."""

import os
import signal
import sys

import torch
import torch.distributed as dist

STEPS = 6


def main() -> None:
    told: list[bool] = []
    signal.signal(signal.SIGTERM, lambda *_: told.append(True))
    rank, path = int(os.environ["RANK"]), os.environ["RANKTAPE_SCRATCH"] + "/ckpt.pt"
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl")
    torch.manual_seed(0)
    model = torch.nn.Linear(64, 64).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    start = 0
    if os.path.exists(path):
        start, weights, state = torch.load(path)
        model.load_state_dict(weights)
        optimizer.load_state_dict(state)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for step in range(start, STEPS):
        optimizer.zero_grad()
        parallel(torch.full((8, 64), step + rank + 1.0).cuda()).square().mean().backward()
        optimizer.step()
        stops = torch.tensor(float(len(told))).cuda()
        dist.all_reduce(stops)
        if stops.item() or step % 2 == 1:
            if rank == 0:
                torch.save([step + 1, model.state_dict(), optimizer.state_dict()], path + ".tmp")
                os.replace(path + ".tmp", path)
            dist.barrier()
        if stops.item():
            sys.exit(143)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
