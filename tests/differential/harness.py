"""Runs a command plain and recorded, and requires that its user could not tell which was which.

The two runs must have the same standard output, standard error and exit status. A job prints
whatever else is to be compared, such as the signals that it received or a hash of its weights.
"""

import contextlib
import difflib
import os
import queue
import re
import shutil
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import program

SIMULATOR = program.BUILD / "lib/ranktape/sim"
SETTINGS = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}


@dataclass
class Result:
    stdout: str
    stderr: str
    returncode: int
    tape: Path | None
    # What the run left in its working directory.
    folder: Path


class _Lines:
    """Drains a pipe, and keeps all of its text however much of it a test has read."""

    def __init__(self, pipe, deadline):
        self._deadline = deadline
        self._lines = []
        self._unread = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._drain, args=[pipe], daemon=True)
        self._reader.start()

    def _drain(self, pipe):
        with pipe:
            for line in pipe:
                self._lines.append(line)
                self._unread.put(line)
        self._unread.put("")

    def readline(self):
        try:
            return self._unread.get(timeout=_left(self._deadline))
        except queue.Empty:
            raise AssertionError(f"no line came after:\n{self.text()}") from None

    def __iter__(self):
        return iter(self.readline, "")

    def has_ended(self):
        self._reader.join(_left(self._deadline))
        return not self._reader.is_alive()

    def text(self):
        return "".join(self._lines)


def _left(deadline):
    return max(0, deadline - time.monotonic())


def _end(process, is_leader):
    """ranktape needs a SIGTERM to end its job."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            if is_leader:
                os.killpg(process.pid, number)
            else:
                process.send_signal(number)
            process.wait(10)


def _run(command, folder, environment, drive, new_session, seconds):
    deadline = time.monotonic() + seconds
    process = subprocess.Popen(
        list(map(str, command)),
        cwd=folder,
        env=environment,
        start_new_session=new_session,
        errors="backslashreplace",
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
    )
    out = process.stdout = _Lines(process.stdout, deadline)
    err = process.stderr = _Lines(process.stderr, deadline)
    try:
        if drive is not None:
            drive(process)
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        # The pipes stay open for as long as an orphan lives.
        assert out.has_ended() and err.has_ended(), (
            f"{process.args} did not end:\n{out.text()}{err.text()}"
        )
        process.wait(_left(deadline))
    except BaseException:
        _end(process, new_session)
        raise
    return out.text(), err.text(), process.returncode


def _simulator(gpus, folder, environment):
    """What `record --sim-gpus` sets for the simulator, without the recorder."""
    folder.mkdir()
    lists = {
        "LD_PRELOAD": SIMULATOR / "libranktape_sim.so",
        "LD_LIBRARY_PATH": SIMULATOR,
        "PYTHONPATH": SIMULATOR / "python",
    }
    return {
        "CUDA_VISIBLE_DEVICES": None,
        "RANKTAPE_SIM_GPUS": gpus,
        "RANKTAPE_SIM_DIR": folder,
        **{k: ":".join(filter(None, [str(v), environment.get(k)])) for k, v in lists.items()},
    }


def _merged(*layers):
    merged = {name: value for layer in layers for name, value in layer.items()}
    return {name: str(value) for name, value in merged.items() if value is not None}


def _without_own_lines(stderr):
    # A verdict starts with an empty line, and is the last thing that ranktape prints.
    stderr = re.sub(r"(?s)ranktape: wrote the tape to [^\n]*\n(\n.*)?", "", stderr)
    return re.sub(r"(?m)^ranktape: .*\n", "", stderr)


def _seen(result, tidy):
    stdout, stderr = tidy(result.stdout), tidy(result.stderr)
    return [
        *(f"stdout: {line!r}" for line in stdout.splitlines(keepends=True)),
        *(f"stderr: {line!r}" for line in stderr.splitlines(keepends=True)),
        f"exit status: {result.returncode}",
    ]


def same(
    command,
    tmp_path,
    *,
    env=None,
    sim_gpus=0,
    drive=None,
    new_session=True,
    files=None,
    tidy=str,
    deadline=program.DEADLINE,
):
    """Asserts that the two runs look the same, and returns the recorded one.

    Each run starts in a fresh folder at the same path, which holds `files` (names and texts).
    `env` adds variables, and takes away those whose value is None. `drive(process)` may write to
    `process.stdin`, read lines from `process.stdout` and `process.stderr`, and send signals.
    `tidy(text)` takes out of both outputs what differs between any two runs, such as times.
    """
    work, tape = tmp_path / "work", tmp_path / "tape"
    environment = _merged(program.ENVIRONMENT, SETTINGS, env or {})
    simulator = _simulator(sim_gpus, tmp_path / "simulator", environment) if sim_gpus else {}
    record = [program.RANKTAPE, "record", "-o", tape]
    record += ["--sim-gpus", sim_gpus] if sim_gpus else []

    def run(name, words, variables, tape):
        work.mkdir()
        for file, text in (files or {}).items():
            (work / file).parent.mkdir(parents=True, exist_ok=True)
            (work / file).write_text(text)
        stdout, stderr, status = _run(words, work, variables, drive, new_session, deadline)
        shutil.move(work, tmp_path / name)
        stderr = _without_own_lines(stderr) if tape else stderr
        return Result(stdout, stderr, status, tape, tmp_path / name)

    plain = run("plain", command, _merged(environment, simulator), None)
    recorded = run("recorded", [*record, "--", *command], environment, tape)
    seen = _seen(plain, tidy), _seen(recorded, tidy)
    difference = "\n".join(difflib.unified_diff(*seen, "plain", "recorded", lineterm=""))
    assert not difference, f"the recorder changed the job:\n{difference}"
    assert tape.exists() and program.records(tape, "start"), "the job ran unrecorded"
    return recorded
