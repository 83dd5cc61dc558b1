"""Records a case in a folder of its own, and asks `ranktape explain` about the tape."""

import compileall
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from .cases import SCRIPT, Case
from .score import Result

DEADLINE_SECONDS = 180
TRUTH = "truth.json"


def install(root: Path) -> None:
    """A site is never inside `site-packages`, so the launcher and the thin layer go there."""
    shutil.copytree(Path(__file__).with_name("installed"), root / "site-packages")
    compileall.compile_dir(root / "site-packages", quiet=1)


def _command(ranktape: Path, case: Case, root: Path) -> list[str]:
    # Only a stall has to wait this out. Other runs get long enough for a busy machine.
    patience = (15 if case.is_pytorch else 4) if case.kind == "stall" else 60
    command = [str(ranktape), "record", "-o", "../tape", "--on-hang", "end"]
    command += ["--stall-after", f"{patience}s", "--on-stall", "end"]
    if case.backend == "nccl":
        command += ["--sim-gpus", str(case.ranks)]
        command += ["--sim-sends", "rendezvous" if case.sends_wait else "eager"]
    python = ["-B"] if case.is_pytorch else ["-B", "-S"]
    launcher = [str(root / "site-packages/forkrun.py"), str(case.ranks), f"../{SCRIPT}"]
    launcher += ["--pytorch"] * case.is_pytorch + ["--patient"] * case.is_patient
    return [*command, "--", sys.executable, *python, *launcher]


def record(ranktape: Path, case: Case, text: str, folder: Path, root: Path) -> None:
    """Leaves the program, its output, the tape and the truth in `folder`."""
    work = folder / "work"
    work.mkdir(parents=True)
    (folder / SCRIPT).write_text(text)
    settings = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    environment = {**os.environ, **settings}
    # This would hide simulated GPUs too.
    environment.pop("CUDA_VISIBLE_DEVICES", None)
    with (
        (folder / "output.txt").open("w") as output,
        subprocess.Popen(
            _command(ranktape, case, root),
            cwd=work,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process,
    ):
        for seconds, number in (DEADLINE_SECONDS, signal.SIGTERM), (10, signal.SIGKILL):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
                break
            os.killpg(process.pid, number)
    shutil.rmtree(work, ignore_errors=True)
    truth = {"case": asdict(case), "exit_code": process.returncode}
    (folder / TRUTH).write_text(json.dumps(truth, indent=2) + "\n")


def explain(ranktape: Path, folder: Path) -> Result:
    """A tape that gets no verdict counts as `unknown`."""
    truth = json.loads((folder / TRUTH).read_text())
    command: list[str | Path] = [ranktape, "explain", "--json", folder / "tape"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
        verdict = json.loads(done.stdout)
    except (subprocess.TimeoutExpired, json.JSONDecodeError):
        verdict = {"outcome": "unknown", "summary": "explain gave no verdict"}
    return Result(Case(**truth["case"]), truth["exit_code"], verdict)
