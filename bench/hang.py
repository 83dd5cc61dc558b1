#!/usr/bin/env python3
"""How long after the last rank blocks `record` reports a hang, on the simulator."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_SECONDS = 2
ROUNDS = 5
RANKTAPE = Path(os.environ["RANKTAPE"]).resolve()
JOB = RANKTAPE.parent.parent / "tests/e2e/nccl_job"
MODES = {
    "mismatch": "at the start",
    "long-mismatch": "after 6,000 calls",
    "poll": "while polling",
    "run-ahead": "in a job that never synchronises",
}


def measure(mode: str, tape: Path) -> float:
    command: list[str | Path] = [RANKTAPE, "record", "-o", tape, "--sim-gpus", "3", "--", JOB, mode]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr is not None
        next(line for line in process.stderr if "can no longer finish" in line)
        reported = time.monotonic()
        process.send_signal(signal.SIGTERM)
        process.communicate()
    lines = subprocess.check_output([RANKTAPE, "show", "--records", tape], text=True)
    records = map(json.loads, lines.splitlines())
    # Each rank blocks right after its last call, and the tape's clock is ours.
    blocked: int = max(record["time"] for record in records if record["kind"] == "call")
    return reported - blocked / 1e9


def main() -> int:
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for mode, title in MODES.items():
            seconds = max(measure(mode, Path(folder, f"{mode}-{n}")) for n in range(ROUNDS))
            print(f"a hang {title}: reported within {seconds:.2f} s (target {TARGET_SECONDS} s)")
            worst = max(worst, seconds)
    return int(worst > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
