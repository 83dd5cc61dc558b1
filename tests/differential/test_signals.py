"""Each signal reaches the job once, whoever sends it and to whom."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import same
from program import DEADLINE, RANKTAPE, started, wait_until

# Real-time signals queue, so a second copy cannot merge with the first. LAST goes to the pid, and
# is therefore passed on after any copy of an earlier signal would have been.
QUEUED, LAST = signal.SIGRTMIN + 1, signal.SIGRTMIN + 2
COUNTER = f"""
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print("ready", flush=True)
while (number := signal.sigwaitinfo(signal.valid_signals()).si_signo) != {LAST}:
    print(number, flush=True)
sys.exit(7)
"""


def stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def own_processes(process):
    """Those in the session that the test made for the job, oldest first."""
    found = []
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):
            if os.getsid(pid) == process.pid:
                found.append(pid)
    return found


def to_pid(process, number):
    os.kill(process.pid, number)


def to_group(process, number):
    os.killpg(process.pid, number)


def to_each(process, number):
    """As Slurm and systemd do."""
    for pid in own_processes(process):
        os.kill(pid, number)


def to_each_backwards(process, number):
    for pid in reversed(own_processes(process)):
        os.kill(pid, number)


def by_command_line(process, number):
    """As `pkill -f counter.py` does."""
    for pid in own_processes(process):
        if b"counter.py" in Path(f"/proc/{pid}/cmdline").read_bytes():
            os.kill(pid, number)


def by_name(process, number):
    """As `pkill -f` does with the command's first word, which is `ranktape` when recorded."""
    for pid in own_processes(process):
        if os.fsencode(process.args[0]) in Path(f"/proc/{pid}/cmdline").read_bytes():
            os.kill(pid, number)


def received(tmp_path, sends, script=COUNTER):
    def drive(process):
        assert process.stdout.readline() == "ready\n"
        for send, number in sends:
            send(process, number)
            assert process.stdout.readline() == f"{number}\n"
        to_pid(process, LAST)

    command = [sys.executable, "counter.py"]
    result = same(command, tmp_path, drive=drive, files={"counter.py": script})
    assert result.returncode == 7
    return [int(line) for line in result.stdout.split()[1:]]


@pytest.mark.parametrize(
    "send", [to_pid, to_group, to_each, to_each_backwards, by_command_line, by_name]
)
def test_each_way_to_send(tmp_path, send):
    numbers = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, QUEUED]
    assert received(tmp_path, [(send, number) for number in numbers]) == numbers


@pytest.mark.parametrize("send", [to_pid, to_group])
def test_the_less_usual_signals(tmp_path, send):
    names = "QUIT ABRT PIPE ALRM XCPU XFSZ PROF WINCH TSTP CONT"
    numbers = [signal.Signals["SIG" + name] for name in names.split()]
    assert received(tmp_path, [(send, number) for number in numbers]) == numbers


def test_one_signal_in_several_ways_in_turn(tmp_path):
    sends = [to_pid, to_group, to_pid, to_pid, to_group, to_group, to_pid]
    assert received(tmp_path, [(send, QUEUED) for send in sends]) == [QUEUED] * len(sends)


def test_a_job_that_makes_its_own_group(tmp_path):
    script = "import os\nif os.getpgrp() != os.getpid(): os.setpgid(0, 0)\n" + COUNTER
    sends = [(to_pid, signal.SIGUSR1), (to_group, signal.SIGTERM), (to_each, signal.SIGTERM)]
    assert received(tmp_path, sends, script=script) == [number for _, number in sends]


def test_a_job_that_signals_its_own_group(tmp_path):
    script = COUNTER.replace("while", f"__import__('os').kill(0, {QUEUED})\nwhile")
    assert received(tmp_path, [(lambda *_: None, QUEUED)], script=script) == [QUEUED]


def test_a_job_that_saves_on_the_first_signal_and_aborts_on_the_second(tmp_path):
    script = """if True:
        import os, signal, sys
        asked = []
        def stop(*_):
            if asked: os._exit(130)
            asked.append(True)
            os.write(1, b"saving\\n")
        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGUSR1, lambda *_: (print("saved"), sys.exit(0)))
        print("ready", flush=True)
        while True: __import__("time").sleep(0.01)"""

    def drive(process):
        process.stdout.readline()
        to_group(process, signal.SIGTERM)
        process.stdout.readline()
        to_pid(process, signal.SIGUSR1)

    result = same([sys.executable, "-c", script], tmp_path, drive=drive)
    assert (result.stdout, result.returncode) == ("ready\nsaving\nsaved\n", 0)


def test_the_job_inherits_how_signals_are_handled(tmp_path):
    def ignore_some():
        for number in (signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    command = ["grep", "^Sig[BI]", "/proc/self/status"]
    plain = subprocess.check_output(command, text=True, preexec_fn=ignore_some, timeout=DEADLINE)
    with started("record", "-o", tmp_path / "tape", "--", *command, preexec_fn=ignore_some) as job:
        assert job.communicate(timeout=DEADLINE)[0] == plain


@pytest.mark.parametrize("send", [to_pid, to_group])
def test_suspending_and_continuing(tmp_path, send):
    # The kernel ignores SIGTSTP in a group whose parent is in another session.
    command = [RANKTAPE, "record", "-o", tmp_path / "tape", "--", "sh", "-c", "echo $$; exec cat"]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, preexec_fn=os.setpgrp, **pipes) as process:
        try:
            job = int(process.stdout.readline())
            send(process, signal.SIGTSTP)
            wait_until(lambda: stat(job)[0] == stat(process.pid)[0] == "T")
            send(process, signal.SIGCONT)
            wait_until(lambda: "T" not in (stat(job)[0], stat(process.pid)[0]))
        finally:
            to_group(process, signal.SIGCONT)
    assert process.returncode == 0


def test_the_job_is_shown_its_own_handlers(tmp_path):
    job = """
import ctypes, signal
libc = ctypes.CDLL(None)
libc.signal.restype = ctypes.c_void_p
libc.signal.argtypes = ctypes.c_int, ctypes.c_void_p
handler = ctypes.CFUNCTYPE(None, ctypes.c_int)
first, second = handler(lambda n: print("first", n)), handler(lambda n: print("second", n))
address = lambda function: ctypes.cast(function, ctypes.c_void_p).value
print(libc.signal(signal.SIGUSR1, address(first)))
libc["raise"](signal.SIGUSR1)
saved = (ctypes.c_void_p * 32)()
libc.sigaction(signal.SIGUSR1, None, saved)
print(saved[0] == address(first), libc.signal(signal.SIGUSR1, address(second)) == address(first))
libc["raise"](signal.SIGUSR1)
libc.sigaction(signal.SIGUSR1, saved, saved)
libc["raise"](signal.SIGUSR1)
print(saved[0] == address(second), libc.signal(signal.SIGUSR1, 1) == address(first))
libc["raise"](signal.SIGUSR1)
"""
    outcome = same([sys.executable, "-c", job], tmp_path)
    assert "True True\nsecond 10\nfirst 10\nTrue True\n" in outcome.stdout
