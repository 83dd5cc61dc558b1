"""Runs the built program, which the environment variable RANKTAPE names."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
RANKTAPE = Path(os.environ["RANKTAPE"]).resolve()
BUILD = RANKTAPE.parent.parent
TRAINER = RANKTAPE.with_name("ranktape-demo-trainer")
NCCL_JOB = BUILD / "tests/e2e/nccl_job"
DEADLINE = 60
# Real GPUs are hidden, so that every machine gives the same results.
ENVIRONMENT = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "NCCL_SOCKET_IFNAME": "lo"}

Verdict = dict[str, Any]


@contextlib.contextmanager
def started(*arguments: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """Starts ranktape in a process group of its own, which does not outlive a failed test."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [RANKTAPE, *map(str, arguments)],
        text=True,
        env=ENVIRONMENT,
        start_new_session=True,
        **{**pipes, **options},
    ) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGTERM)
                try:
                    process.wait(10)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)


def run(*arguments: object, stdin: str = "", **options: Any) -> subprocess.CompletedProcess[str]:
    with started(*arguments, **options) as process:
        out, err = process.communicate(stdin, DEADLINE)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def verdict(*arguments: object, code: int | None = None, **options: Any) -> Verdict:
    """Runs with --json, and checks the exit code: by default, that of the outcome."""
    result = run(*arguments, "--json", **options)
    assert result.stdout, result
    found: Verdict = json.loads(result.stdout)
    expected = {"ok": 0, "unknown": 3}.get(found["outcome"], 1) if code is None else code
    assert result.returncode == expected, result
    return found


def brief(found: Verdict) -> tuple[str, str, list[int]]:
    return found["outcome"], found["cause"], found["culprits"]


def show(tape: Path) -> str:
    result = run("show", tape)
    assert result.returncode == 0, result
    return result.stdout


def records(tape: Path, kind: str | None = None) -> list[dict[str, Any]]:
    """The stored records, or those of one kind."""
    result = run("show", "--records", tape)
    assert result.returncode == 0, result
    found = map(json.loads, result.stdout.splitlines())
    return [record for record in found if kind in (None, record["kind"])]


def flags(*faults: str) -> list[str]:
    return [word for fault in faults for word in ("--fault", fault)]


def line_named(job: Path, name: str) -> str:
    """The site of the line that ends in this comment."""
    lines = job.read_text().splitlines()
    endings = (f"// {name}", f"# {name}")
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(endings))
    return f"{job.name}:{number}"


def site(name: str) -> str:
    return line_named(ROOT / "tests/e2e/jobs/nccl_job.cc", name)


def calls(tape: Path) -> dict[int, list[str]]:
    """Each rank's calls and steps, without the names of streams, which every run gives anew."""
    verbs = r"all_\w+|broadcast|reduce\w*|gather|scatter|send|recv|barrier|batch:|step"
    programs = {}
    for ranks, body in re.findall(r"^rank (\S+):\n((?:  .*\n)*)", show(tape), re.MULTILINE):
        body = re.sub(r"  repeat (\d+):\n((?:    .*\n)*)", lambda m: m[2] * int(m[1]), body)
        lines = re.findall(rf"^ +((?:{verbs})(?: .*)?)$", body, re.MULTILINE)
        for part in ranks.split(","):
            first, _, last = part.partition("-")
            for rank in range(int(first), int(last or first) + 1):
                programs[rank] = [re.sub(r" stream=\S+", "", line) for line in lines]
    return programs


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False
