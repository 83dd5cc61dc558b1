"""Python's frames, read inside a job without PyTorch and from outside it."""

import json
import os
import signal
import subprocess

from program import BUILD, DEADLINE, records, run, started, wait_until
from pythons import each_python

# Each file that it writes holds the stack that Python itself reports for the open.
SHAPES = (
    """
import json, sys

def stack():
    frame, frames = sys._getframe(1), []
    while frame:
        frames.append(f"{frame.f_code.co_filename}:{frame.f_lineno}\\t{frame.f_code.co_name}")
        frame = frame.f_back
    return frames

def mark(name):
    with open(name + ".json", "w") as file: json.dump(stack(), file)

class Built:
    def __init__(self, name):
        mark(name)

def größe():
    yield mark("generator")

async def 字():
    mark("coroutine")

def far():
    for n in range(2):
        try:
            [0][n]
"""
    + "\n" * 400
    + "        except IndexError:\n            x = ["
    + "n, " * 400
    + """]
            mark(
                "far"
            )

list(größe())
for _ in 字().__await__(): pass
far()
sorted(["callback"], key=mark)
for n in range(40):
    Built(f"hot{n}")
for n in range(20):
    exec(compile("\\n" * n + f"mark('reused{n}')", f"made{n}_😀.py", "exec"))
"""
)

SPINNING = """
import os, sys

def spin():
    print(os.getpid(), flush=True)
    while True: leaf()

def leaf():
    return sum(map(lambda n: n, range(3)))

if os.fork() == 0:
    spin()
os.wait()
"""


@each_python
def test_sites_are_those_that_python_reports(tmp_path, python):
    (tmp_path / "job.py").write_text(SHAPES)
    result = run("record", "-o", "tape", "--", python, "job.py", cwd=tmp_path)
    assert result.returncode == 0, result
    stacks = {record["text"]: record["stack"] for record in records(tmp_path / "tape", "open")}
    marks = list(tmp_path.glob("*.json"))
    assert len(marks) == 64
    for path in marks:
        assert stacks[str(path)] == json.loads(path.read_text())


def stack_of(pid, record):
    fields = [pid, record["object"], record["stream"], record["amount"]]
    command = [BUILD / "tests/recorder/python_stack_tool", *map(str, fields)]
    output = subprocess.check_output(command, text=True, timeout=DEADLINE)
    return [frame.rpartition("/")[2] for frame in output.splitlines()]


@each_python
def test_stack_is_read_from_outside(tmp_path, python):
    (tmp_path / "job.py").write_text(SPINNING)
    with started("record", "-o", "tape", "--", python, "job.py", cwd=tmp_path) as process:
        child = int(process.stdout.readline())
        found = {}

        def both_are_known():
            found.update({r["pid"]: r for r in records(tmp_path / "tape", "interpreter")})
            return len(found) == 2

        wait_until(both_are_known)
        (parent,) = set(found) - {child}
        wait_until(lambda: stack_of(parent, found[parent]) == ["job.py:13\t<module>"])
        outer = ["job.py:6\tspin", "job.py:12\t<module>"]

        def is_read(*signals):
            for number in signals:
                os.kill(child, number)
            return stack_of(child, found[child])[-2:] == outer

        try:
            wait_until(is_read)
            # It may stop at an instant when its frames are not linked up.
            wait_until(lambda: is_read(signal.SIGCONT, signal.SIGSTOP))
            for wrong in [{"object": 8}, {"object": found[child]["amount"]}, {"stream": 99}]:
                assert stack_of(child, found[child] | wrong) == []
        finally:
            os.kill(child, signal.SIGKILL)
        assert process.wait(DEADLINE) == 0
    assert stack_of(child, found[child]) == []
