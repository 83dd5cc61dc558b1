"""Prints a table of what recording costs the host, against Flight Recorder.

    cost.py [--small] -- ranktape record OPTION...

One process runs for each way of recording, and they take turns, so that all meet the same noise.
"""

import os
import random
import statistics
import subprocess
import sys
import time

from meeting import FOLDER

IS_SMALL = "--small" in sys.argv
CALLS = {"an all-reduce": 200, "a small kernel": 200, "a GPT-2 step": 2}


def serve(name: str) -> None:
    """Times the work that each line of the input names."""
    import gpt
    import torch
    import torch.distributed as dist

    gpt.join(name)
    data = torch.zeros(256, device="cuda")
    calls = [
        lambda: dist.all_reduce(data),
        lambda: data.add_(1),
        gpt.Trainer(is_small=IS_SMALL).step,
    ]
    for line in sys.stdin:
        call, count = calls[int(line)], list(CALLS.values())[int(line)]
        start = time.perf_counter()
        for _ in range(count):
            call()
        took = time.perf_counter() - start
        torch.cuda.synchronize()
        print("took", took / count * 1e6, flush=True)
    dist.destroy_process_group()


def start(name: str, prefix: list[str], entries: int) -> subprocess.Popen[str]:
    command = [*prefix, sys.executable, __file__, "--serve", name, *["--small"] * IS_SMALL]
    variables = {**os.environ, "TORCH_FR_BUFFER_SIZE": str(entries)}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, text=True)


def measure(job: subprocess.Popen[str], work: int) -> float:
    assert job.stdin and job.stdout
    print(work, file=job.stdin, flush=True)
    return next(float(line.split()[1]) for line in job.stdout if line.startswith("took "))


def compare(record: list[str]) -> int:
    def recorded(name: str, *options: str) -> list[str]:
        # ranktape needs the bundle's libraries, and PyTorch must not get them.
        own = f"LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}"
        bundled = f"LD_LIBRARY_PATH={os.environ['BUNDLE_LIBRARIES']}"
        tape = str(FOLDER / f"{name}-tape")
        return ["env", bundled, *record, "-o", tape, *options, "--", "env", own]

    # The simulator comes only with `record`, so there the figures only show that this runs.
    is_simulated = "--sim-gpus" in record
    jobs = {"Plain": start("plain", recorded("plain") if is_simulated else [], 0)}
    jobs["ranktape"] = start("recorded", recorded("recorded"), 0)
    if not is_simulated:
        jobs["Flight Recorder"] = start("flight", [], 2000)
        jobs["`--device-events`"] = start("events", recorded("events", "--device-events"), 0)
    print("| Host time in µs |", " | ".join(jobs), "|\n|---|" + "---|" * len(jobs))
    order = random.Random(0)
    for work, title in enumerate(CALLS):
        rounds = [
            {name: measure(jobs[name], work) for name in order.sample(list(jobs), len(jobs))}
            for _ in range(3 if IS_SMALL else 41)
        ]
        cells = [f"{statistics.median(r['Plain'] for r in rounds):.2f}"]
        for name in list(jobs)[1:]:
            cells.append(f"{statistics.median(r[name] - r['Plain'] for r in rounds):+.2f}")
        print(f"| {title} |", " | ".join(cells), "|")
    for job in jobs.values():
        job.communicate()
    return int(any(job.returncode for job in jobs.values()))


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(sys.argv[2])
    else:
        sys.exit(compare(sys.argv[sys.argv.index("--") + 1 :]))
