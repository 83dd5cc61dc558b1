"""Help, colour, progress and Ctrl-C, on a terminal and without one."""

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import subprocess
import termios
import time
from pathlib import Path

import pytest
from program import (
    DEADLINE,
    ENVIRONMENT,
    NCCL_JOB,
    RANKTAPE,
    flags,
    is_alive,
    run,
    show,
    wait_until,
)

HEALTHY = "ranks 2\nrank 0-1:\n  repeat 3:\n    alloc a 8MiB\n    all_reduce f32[4]\n    free a\n"
HEALTHY += "    sync\n    step\n"
HANGING = "ranks 2\nrank 0:\n  barrier\n  sync\n"


class Session:
    """ranktape in a session of its own, with all three streams on a terminal or none."""

    def __init__(self, folder, arguments, terminal, variables):
        self.temporary = folder / "tmp"
        self.temporary.mkdir(exist_ok=True)
        self.output = ""
        self.terminal = terminal
        self.ours, theirs = pty.openpty() if terminal else os.pipe()
        environment = {**ENVIRONMENT, "TERM": "xterm", "TMPDIR": str(self.temporary)}
        environment.pop("NO_COLOR", None)

        def prepare():
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            if terminal:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        self.process = subprocess.Popen(
            [RANKTAPE, *map(str, arguments)],
            stdin=theirs if terminal else subprocess.PIPE,
            stdout=theirs,
            stderr=theirs,
            cwd=folder,
            env=environment | variables,
            start_new_session=True,
            preexec_fn=prepare,
        )
        os.close(theirs)

    def read(self):
        with contextlib.suppress(OSError):
            while select.select([self.ours], [], [], 0)[0] and (data := os.read(self.ours, 4096)):
                self.output += data.decode()
        return self.output

    def finish(self):
        wait_until(lambda: (self.read(), self.process.poll())[1] is not None)
        return self.read()

    def members(self):
        """The names of its living processes, by pid."""
        found = {}
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self.process.pid and is_alive(pid):
                    found[pid] = Path(f"/proc/{pid}/comm").read_text().strip()
        return found

    def shared_folder_of(self, name):
        """Of a process of that name, or None. The job's rings lie in it."""
        for pid in (pid for pid, other in self.members().items() if other == name):
            with contextlib.suppress(OSError):
                text = Path(f"/proc/{pid}/environ").read_text(errors="replace")
                if found := re.search("RANKTAPE_SESSION=([^\0]+)", text):
                    return Path(found[1])
        return None

    def interrupt(self):
        if self.terminal:
            os.write(self.ours, b"\x03")
        else:
            os.killpg(self.process.pid, signal.SIGINT)


@pytest.fixture
def start(tmp_path):
    sessions = []

    def start(*arguments, terminal=True, **variables):
        sessions.append(Session(tmp_path, arguments, terminal, variables))
        return sessions[-1]

    (tmp_path / "healthy.tape").write_text(HEALTHY)
    (tmp_path / "hanging.tape").write_text(HANGING)
    yield start
    for session in sessions:
        for pid in session.members():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        session.process.communicate(timeout=DEADLINE)
        os.close(session.ours)


def scenario(folder, name, body, outcome="ok"):
    text = f"name: {name}\n{body}\nexpect:\n  outcome: {outcome}\n"
    (folder / f"{name}.scenario.yaml").write_text(text)


def test_every_command_has_help_with_an_example():
    overview = run("--help").stdout
    commands = re.findall(r"^  ([a-z]+)  +\S", overview.partition("ubcommands:")[2], re.MULTILINE)
    assert {"record", "explain", "replay", "test", "doctor"} <= set(commands)
    assert "\n  ranktape record " in overview
    for command in commands:
        result = run(command, "--help")
        assert result.returncode == 0, result
        # One that takes nothing shows the general examples.
        name = "" if command == "faults" else command
        assert re.search(rf"Examples?:\n(.*\n)*?  .*ranktape {name}", result.stdout), command
    assert re.fullmatch(r"ranktape \d+\.\d+\.\d+\n", run("--version").stdout)


def test_colour_on_a_terminal(start, tmp_path):
    assert re.search("\x1b\\[1;31mHANG: .*\x1b\\[0m\r\n", start("explain", "hanging.tape").finish())
    assert "\x1b[1;32mOK: " in start("explain", "healthy.tape", NO_COLOR="").finish()
    assert "\x1b" not in start("explain", "hanging.tape", "--json").finish()
    scenario(tmp_path, "good", "tape: healthy.tape")
    scenario(tmp_path, "bad", "tape: hanging.tape")
    output = start("test", ".", "--on", "model", "--junit", "results.xml").finish()
    assert "\x1b[1;32mPASS\x1b[0m  good" in output
    assert "\x1b[1;31mFAIL\x1b[0m  bad" in output
    assert "[1;3" not in (tmp_path / "results.xml").read_text()


@pytest.mark.parametrize("setting", [{"terminal": False}, {"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_no_colour_elsewhere(start, tmp_path, setting):
    scenario(tmp_path, "good", "tape: healthy.tape")
    for arguments, word in [
        (["explain", "hanging.tape"], "HANG: "),
        (["test", ".", "--on", "model"], "PASS  good"),
        (["doctor", "--", "true"], "ok  "),
    ]:
        output = start(*arguments, **setting).finish()
        assert word in output
        assert "\x1b" not in output


def test_short_work_is_quiet(start):
    for arguments in ["explain"], ["explore", "--on", "model"]:
        began = time.monotonic()
        output = start(*arguments, "healthy.tape", terminal=False).finish()
        assert " s)\n" not in output or time.monotonic() >= began + 2


def test_long_work_shows_progress(start, tmp_path):
    scenario(tmp_path, "waits", "run: cat gate")
    os.mkfifo(tmp_path / "gate")
    reading = start("explain", "/dev/stdin", terminal=False)
    testing = start("test", ".", NO_COLOR="1")

    def feed_and_look():
        os.write(reading.process.stdin.fileno(), b"\n")
        return re.match(r"ranktape: reading /dev/stdin \(\d+ s\)\n", reading.read())

    wait_until(feed_and_look)
    reading.process.communicate(HEALTHY.encode(), DEADLINE)
    assert "\nOK: " in reading.finish()
    assert "\r" not in reading.output

    wait_until(lambda: re.search(r"ranktape: \[0/1\] running waits \(\d+ s\) *\r", testing.read()))
    wait_until(lambda: "cat" in testing.members().values())
    (tmp_path / "gate").write_text("")
    assert re.search(r"\) *\r {30,}\rPASS  waits", testing.finish())


def interrupt_and_check(session, name):
    """Presses Ctrl-C while a process of that name runs. Nothing may be left once ranktape is."""
    folders = []
    wait_until(lambda: folders.append(session.shared_folder_of(name)) or folders[-1])
    session.interrupt()
    session.finish()
    assert session.process.returncode in (3, 128 + signal.SIGINT, -signal.SIGINT), session.output
    assert session.members() == {}
    assert not folders[-1].exists()
    assert list(session.temporary.iterdir()) == []


both_ways = pytest.mark.parametrize("terminal", [True, False], ids=["terminal", "group"])


@both_ways
def test_ctrl_c_during_record(start, tmp_path, terminal):
    job = ["--sim-gpus", 3, "--", NCCL_JOB, "slow"]
    session = start("record", "-o", "tape", *job, terminal=terminal)
    wait_until(lambda: len(re.findall(r"^\d+\r?\n", session.read(), re.MULTILINE)) == 3)
    interrupt_and_check(session, NCCL_JOB.name)
    assert "all_reduce f32[1]" in show(tmp_path / "tape")


@both_ways
def test_ctrl_c_during_replay(start, tmp_path, terminal):
    fault = flags(*(f"straggler rank=1 call={call} for=5s" for call in range(3)))
    session = start(
        "replay", "healthy.tape", "--on", "sim", "-o", "tape", *fault, terminal=terminal
    )
    interrupt_and_check(session, "ranktape-worker")
    assert "# engine: " in show(tmp_path / "tape")


@both_ways
def test_ctrl_c_during_explore(start, terminal):
    # Its findings are hangs, and a replay of each waits for a second of quiet.
    session = start("explore", "healthy.tape", "--on", "sim", terminal=terminal)
    interrupt_and_check(session, "ranktape-worker")
    interrupt_and_check(start("explore", "--", "sleep", "300", terminal=terminal), "sleep")


@both_ways
def test_ctrl_c_during_test(start, tmp_path, terminal):
    for name in "abc":
        scenario(tmp_path, name, "run: sleep 300 & sleep 300")
    session = start("test", ".", "-j", 2, "--junit", "results.xml", terminal=terminal)
    wait_until(lambda: list(session.members().values()).count("sleep") == 4)
    interrupt_and_check(session, "sleep")
    assert 'errors="3"' in (tmp_path / "results.xml").read_text()
