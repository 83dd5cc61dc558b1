"""Measures what the recorder adds to a PyTorch collective, and to a step of a small DDP job.

    .venv/bin/python bench/pytorch.py [--ranktape PATH] [--twins N] [--lives N] [--rounds N]
                                      [--width N] [--only collective|step|jobs]

Jobs of each kind take turns, in a random order and a few milliseconds at a time, so that other load
on the machine reaches them alike. One process is a little faster than another for its whole life,
so each kind has several jobs, and they start their ranks anew several times. A control, which is
the plain job again, shows the noise that is left.

That noise is too great for a step's 1%, so steps are also timed within one recorded job, with the
hooks in and out by turns (pytorch_switch.py).
"""

import argparse
import contextlib
import json
import math
import operator
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
KINDS = ("plain", "control", "flight recorder", "ranktape")
CALLS_IN_SAMPLE = 20  # As in pytorch_job.py.
MAX_SHARE_OF_FLIGHT_RECORDER = 1 / 3
MAX_SHARE_OF_STEP = 0.01

# Nanoseconds by kind and clock: for each life of each job, what it measured in each round.
Figures = dict[tuple[str, str], list[list[float]]]


class Job:
    def __init__(self, kind: str, process: subprocess.Popen[str]) -> None:
        self.kind = kind
        self.process = process

    def ask(self, command: str) -> dict[str, dict[str, list[int]]]:
        assert self.process.stdin is not None and self.process.stdout is not None
        self.process.stdin.write(command)
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"the {self.kind} job ended early")
        answer: dict[str, dict[str, list[int]]] = json.loads(line)
        return answer


@contextlib.contextmanager
def started(kind: str, ranktape: Path) -> Iterator[Job]:
    variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    variables["TORCH_FR_BUFFER_SIZE"] = "2000" if kind == "flight recorder" else "0"
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w+") as log:
        command: list[str | Path] = [sys.executable, HERE / "pytorch_job.py"]
        if kind == "ranktape":
            command = [ranktape, "record", "-o", f"{folder}/tape", "--", *command]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=log, text=True, env=os.environ | variables
        ) as process:
            try:
                yield Job(kind, process)
            finally:
                process.communicate()
                if process.returncode != 0:
                    print(Path(log.name).read_text(), file=sys.stderr)
        if kind == "ranktape":
            check_tape(ranktape, f"{folder}/tape")


def check_tape(ranktape: Path, tape: str) -> None:
    """A recorder that has left out shapes or sites, or dropped records, must not look fast."""
    command: list[str | Path] = [ranktape, "show", "--records", tape]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        first = next((json.loads(line) for line in process.stdout if '"kind":"call"' in line), None)
        process.terminate()
    if first is None or not first["text"] or "pytorch_job.py" not in str(first["stack"]):
        sys.exit("the tape has no call with a shape and a site")
    verdict = subprocess.run([ranktape, "explain", tape, "--json"], capture_output=True).stdout
    for note in json.loads(verdict)["notes"]:
        print(f"note on a tape: {note}", file=sys.stderr)


def measure(jobs: list[Job], workload: str, options: argparse.Namespace) -> Figures:
    figures: Figures = {}
    for _ in range(options.lives):
        samples: dict[tuple[Job, str, str], list[float]] = {}
        for job in jobs:
            job.ask(f"{workload}\n")
        for _ in range(options.rounds):
            for job in random.sample(jobs, len(jobs)):
                for kind, clocks in job.ask(".").items():
                    for clock, times in clocks.items():
                        samples.setdefault((job, kind or job.kind, clock), []).extend(times)
        for job in jobs:
            job.ask("#")
        for (_, kind, clock), values in samples.items():
            figures.setdefault((kind, clock), []).append(values)
    return figures


def usual(figures: Figures, clock: str) -> float:
    return statistics.mean(map(statistics.median, figures["plain", clock]))


def added(figures: Figures, kind: str, clock: str) -> tuple[float, float]:
    """The time beyond the plain job's in the same round, and twice its standard error."""
    lives = zip(figures[kind, clock], figures["plain", clock], strict=True)
    medians = [statistics.median(map(operator.sub, own, plain)) for own, plain in lives]
    return statistics.mean(medians), 2 * statistics.stdev(medians) / math.sqrt(len(medians))


def report(title: str, figures: Figures, clock: str, unit: float) -> None:
    plain = usual(figures, clock)
    print(f"{title}: {plain / unit:.1f} us")
    for kind in KINDS[1:]:
        if (kind, clock) in figures:
            time, error = added(figures, kind, clock)
            share = f"{time / plain:+7.2%} ± {error / plain:.2%}"
            print(f"  {kind:16} {time / unit:+7.2f} ± {error / unit:5.2f} us  {share}")


def judge(target: str, value: float, error: float, limit: float) -> bool:
    """Whether the target may have been met."""
    word = "met" if value + error <= limit else "MISSED" if value - error > limit else "undecided"
    print(f"{target}: {value:.2%} ± {error:.2%}, for a target of {limit:.0%}: {word}\n")
    return word != "MISSED"


def compare_collectives(jobs: list[Job], options: argparse.Namespace) -> bool:
    figures = measure(jobs, "collective", options)
    report("One all_reduce, CPU time of all threads", figures, "cpu", 1000 * CALLS_IN_SAMPLE)
    own, error = added(figures, "ranktape", "cpu")
    theirs, _ = added(figures, "flight recorder", "cpu")
    if theirs <= 0:
        sys.exit("Flight Recorder does not record Gloo's calls in this PyTorch")
    limit = MAX_SHARE_OF_FLIGHT_RECORDER
    return judge("Share of Flight Recorder's cost", own / theirs, error / theirs, limit)


def compare_steps(jobs: list[Job], options: argparse.Namespace) -> bool:
    figures = measure(jobs, f"training {options.width} switched", options)
    report(
        "One DDP step, hooks in and out, CPU time of the training thread", figures, "thread", 1e3
    )
    report("One DDP step, hooks in and out, wall time", figures, "wall", 1e3)
    own, error = added(figures, "ranktape", "thread")
    # The step's wall time is longer, and would flatter the share on a busy machine.
    plain = usual(figures, "thread")
    return judge("Step time added", own / plain, error / plain, MAX_SHARE_OF_STEP)


def compare_jobs(jobs: list[Job], options: argparse.Namespace) -> bool:
    figures = measure(jobs, f"training {options.width}", options)
    report("One DDP step, separate jobs, CPU time of the training thread", figures, "thread", 1e3)
    report("One DDP step, separate jobs, wall time", figures, "wall", 1e3)
    own, error = added(figures, "ranktape", "wall")
    plain = usual(figures, "wall")
    return judge("Step time added", own / plain, error / plain, MAX_SHARE_OF_STEP)


PARTS = {
    "collective": (compare_collectives, KINDS),
    "step": (compare_steps, ("ranktape",)),
    "jobs": (compare_jobs, ("plain", "control", "ranktape")),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--ranktape", type=Path, default=HERE.parent / "build/bin/ranktape")
    parser.add_argument("--twins", type=int, default=3, help="jobs of each kind")
    parser.add_argument("--lives", type=int, default=4, help="times that each starts its ranks")
    parser.add_argument("--rounds", type=int, default=60, help="turns that each has in a life")
    parser.add_argument("--width", type=int, default=128, help="of the DDP job's hidden layers")
    parser.add_argument("--only", choices=PARTS, action="append")
    options = parser.parse_args()
    if min(options.twins, options.rounds) < 1 or options.lives < 2:
        parser.error("the noise can be told only with a job, a round and two lives")

    parts = [PARTS[name] for name in options.only or PARTS]
    needed = [kind for kind in KINDS if any(kind in kinds for _, kinds in parts)] * options.twins
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(started(kind, options.ranktape)) for kind in needed]
        passed = [
            compare([job for job in jobs if job.kind in kinds], options) for compare, kinds in parts
        ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
