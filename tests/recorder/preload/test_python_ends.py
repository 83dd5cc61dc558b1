"""The exception or exit that ends a Python process or thread, in a job without PyTorch."""

import subprocess

import pytest
from program import DEADLINE, records, run
from pythons import each_python, label

JOB = """
import multiprocessing, os, pickle, sys, threading
try:
    import ranktape
except ImportError:
    pass

def fail():
    raise ValueError("bad\\nmore")  # fail

def leave():
    sys.exit(3)  # leave

def raises():
    raise SystemExit(4)  # raises

def handles():
    try:
        fail()
    except ValueError:
        exit(5)  # handles

def at_once():
    os._exit(6)  # at once

def caught():
    try:
        sys.exit(0)
    except SystemExit:
        pass

def hooked():
    sys.excepthook = lambda *_: print("own hook")
    fail()

def unchanged():
    class Holder:
        exit = sys.exit
    assert pickle.loads(pickle.dumps(sys.exit)) is sys.exit
    print(sys.exit, sys.exit.__name__, exit)
    Holder().exit("a message")  # unchanged

def threads():
    for target in [fail, leave, caught]:
        thread = threading.Thread(target=target)
        thread.start()
        thread.join()

def children():
    for method in ["fork", "spawn", "forkserver"]:
        for target in [fail, leave, raises, handles, at_once, caught]:
            child = multiprocessing.get_context(method).Process(target=target)
            child.start()
            child.join()
            print(child.pid, child.exitcode)

if __name__ == "__main__":
    globals()[sys.argv[1]]()
"""

FAILURE = ("exception", "ValueError: bad", "fail")
ENDS = {
    "fail": [FAILURE, ("exit", 1, None)],
    "leave": [("exit", 3, "leave")],
    "raises": [("exit", 4, "raises")],
    "handles": [FAILURE, ("exit", 5, "handles")],
    "at_once": [("exit", 6, "at once")],
    "caught": [("exit", 0, None)],
}
IN_MAIN = ENDS | {
    # Python offers no way to see this one.
    "raises": [("exit", 4, None)],
    "hooked": ENDS["fail"],
    "unchanged": [("exit", 1, "unchanged")],
    "threads": [
        ("thread", "ValueError: bad", "fail"),
        ("thread", "SystemExit: 3", "leave"),
        ("exit", 0, None),
    ],
}


def record(folder, python, case):
    (folder / "job.py").write_text(JOB)
    return run("record", "-o", "tape", "--", python, "job.py", case, cwd=folder)


def ends(found):
    return [
        (
            (entry["flags"] or [entry["kind"]])[0],
            entry["text"] or entry["result"],
            label(JOB, entry),
        )
        for entry in found
        if entry["kind"] in ["exception", "exit"]
    ]


@each_python
@pytest.mark.parametrize("case", IN_MAIN)
def test_end_of_the_main_process(tmp_path, python, case):
    result = record(tmp_path, python, case)
    assert ends(records(tmp_path / "tape")) == IN_MAIN[case]
    plain = subprocess.run(
        [python, "job.py", case], cwd=tmp_path, capture_output=True, text=True, timeout=DEADLINE
    )
    assert (result.returncode, result.stdout) == (plain.returncode, plain.stdout)
    assert result.stderr.startswith(plain.stderr)


@each_python
def test_ends_of_children(tmp_path, python):
    result = record(tmp_path, python, "children")
    assert result.returncode == 0, result
    found = records(tmp_path / "tape")
    children = [map(int, line.split()) for line in result.stdout.splitlines()]
    for (pid, code), expected in zip(children, [*ENDS.values()] * 3, strict=True):
        assert code == expected[-1][1]
        assert ends(entry for entry in found if entry["pid"] == pid) == expected


@each_python
def test_exception_of_a_job_that_imports_nothing(tmp_path, python):
    job = "import sys; assert 'ctypes' not in sys.modules\n{}[1]"
    assert run("record", "-o", "tape", "--", python, "-c", job, cwd=tmp_path).returncode == 1
    (found,) = records(tmp_path / "tape", "exception")
    assert (found["text"], found["stack"]) == ("KeyError: 1", ["<string>:2\t<module>"])
