"""The job that pytorch.py times. It works only when told to, so that its twins can take turns.

Each line of input names a workload, and is answered once that is set up in new processes. From then
on a full stop asks for a round of samples, and a hash mark ends the workload.
"""

import functools
import itertools
import json
import os
import random
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator

import torch
import torch.distributed as dist
from pytorch_switch import Switch
from torch.nn.parallel import DistributedDataParallel

CALLS_IN_SAMPLE = 20
SAMPLES_IN_ROUND = 5
WARMING_ROUNDS = 20
# Enough to go once around both recorders' buffers, whose pages cost more when they are new.
WARMING_CALLS = 40_000
# Both recorders walk the whole stack, so it is as deep as a trainer's.
EXTRA_FRAMES = 8
SWITCHED_KINDS = ("plain", "control", "ranktape")

CLOCKS = {"wall": time.perf_counter_ns, "cpu": time.process_time_ns, "thread": time.thread_time_ns}

Sample = Callable[[], None]
Times = dict[str, list[int]]


def collective(store: str) -> Sample:
    # On one core the hand-over to Gloo's thread costs the same each time.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    dist.init_process_group("gloo", f"file://{store}", rank=0, world_size=1)
    tensor = torch.zeros(8, 4)

    for _ in range(WARMING_CALLS):
        dist.all_reduce(tensor)

    def sample() -> None:
        for _ in range(CALLS_IN_SAMPLE):
            dist.all_reduce(tensor)

    return sample


def training(store: str, width: int, rank: int) -> Sample:
    # The first core and the last: ranks that stay put are steadier.
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[-rank]})
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    layers = [linear(64, width), relu(), linear(width, width), relu(), linear(width, 1)]
    model = DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    batch = torch.randn(32, 64)

    def sample() -> None:
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.mse_loss(model(batch), batch[:, :1]))
        optimizer.step()

    return sample


def timed(sample: Sample, frames: int = EXTRA_FRAMES) -> dict[str, int]:
    """The nanoseconds of one sample, by each clock."""
    if frames > 0:
        return timed(sample, frames - 1)
    before = {name: clock() for name, clock in CLOCKS.items()}
    sample()
    return {name: clock() - before[name] for name, clock in CLOCKS.items()}


def best(sample: Sample) -> Times:
    """The least of a few samples, since other load only ever adds time."""
    # The first finds the caches as another job left them.
    samples = [timed(sample) for _ in range(1 + SAMPLES_IN_ROUND)][1:]
    return {name: [min(times[name] for times in samples)] for name in CLOCKS}


def alternated(sample: Sample, switch: Switch, chance: random.Random) -> dict[str, Times]:
    """The kinds in every order, a sample at a time: the machine's speed drifts within a few."""
    times: dict[str, Times] = {kind: {name: [] for name in CLOCKS} for kind in SWITCHED_KINDS}
    timed(sample)
    orders = list(itertools.permutations(SWITCHED_KINDS))
    for order in chance.sample(orders, len(orders)):
        for kind in order:
            switch.set(kind == "ranktape")
            for name, nanoseconds in timed(sample).items():
                times[kind][name].append(nanoseconds)
    return times


def rounds(make: Callable[[], Sample], switched: bool) -> Iterator[dict[str, Times]]:
    """Gives nothing once it is warm, and then a round at a time, by kind of job. "" is its own."""
    switch = Switch() if switched else None
    sample = make()
    for _ in range(WARMING_ROUNDS):
        best(sample)
    if switch is not None:
        switch.learn()
    yield {}
    chance = random.Random(0)  # Both ranks take the same order.
    while True:
        yield alternated(sample, switch, chance) if switch else {"": best(sample)}


def lead(work: Iterator[object], follower: int | None = None) -> None:
    for answer in work:
        print(json.dumps(answer), flush=True)
        command = os.read(0, 1)
        if follower is not None:
            os.write(follower, command or b"#")
        if command != b".":
            return


def follow(work: Iterator[object], leader: int) -> None:
    for _ in work:
        if os.read(leader, 1) != b".":
            return


def forked(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def serve(workload: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/store"
        source, sink = os.pipe()
        switched = b"switched" in workload
        if workload.startswith(b"collective"):
            ranks = [forked(lambda: lead(rounds(lambda: collective(store), switched)))]
            os.close(sink)
        else:
            train = functools.partial(training, store, int(workload.split()[1]))
            ranks = [forked(lambda: lead(rounds(lambda: train(0), switched), sink))]
            os.close(sink)
            ranks += [forked(lambda: follow(rounds(lambda: train(1), switched), source))]
        os.close(source)
        if any([os.waitpid(pid, 0)[1] for pid in ranks]):
            sys.exit(1)
    print("{}", flush=True)


if __name__ == "__main__":
    # The first optimizer imports much more, which every workload can then share.
    torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=0.1)
    with open(0, "rb", buffering=0) as commands:
        for line in commands:
            serve(line)
