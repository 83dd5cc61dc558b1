#!/usr/bin/env python3
"""How many runs of a job `crash-test` needs, against its crash points and its states on disk.

The target is one run for each distinct state, beside the two undisturbed runs and those of the
crashes that the job reacts to. The job is crash_job.py, on two simulated GPUs.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

# Two undisturbed, five of signals, a full disk and a killed writer.
OTHER_RUNS = 9
JOB = Path(__file__).with_name("crash_job.py")


def main() -> int:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    job = [*torchrun, "--local-addr", "127.0.0.1", "--nproc-per-node", "2", str(JOB)]
    command = [os.environ["RANKTAPE"], "crash-test", "--json", "--sim-gpus", "2", "--", *job]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "NCCL_SOCKET_IFNAME": "lo"}
    began = time.monotonic()
    result = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=False)
    took = time.monotonic() - began
    report = json.loads(result.stdout)
    points, states, runs = report["points"], report["states"], report["runs"]
    print(f"{points} crash points, {states} states, {len(report['findings'])} findings")
    print(f"{runs} runs (target {states + OTHER_RUNS}), {took:.0f} s, {took / runs:.1f} s each")
    return int(result.returncode != 0 or report["untried"] > 0 or runs > states + OTHER_RUNS)


if __name__ == "__main__":
    sys.exit(main())
