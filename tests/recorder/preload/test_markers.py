"""The step markers that users put in their own programs, with and without the recorder."""

import shutil
import subprocess

import pytest
from program import BUILD, DEADLINE, flags, records, run
from pythons import each_python, label

C_JOB = """#include "ranktape.h"
int main(void) {
  int n;
  for (n = 0; n < 3; ++n) ranktape_step();
  return dlerror() != 0;
}
"""

PYTHON_JOB = """
import threading
import ranktape

def train():
    for _ in range(2):
        ranktape.step()  # thread

ranktape.step()  # main
thread = threading.Thread(target=train)
thread.start()
thread.join()
"""


@pytest.mark.parametrize("compiler", ["cc -std=c99 -fno-pie -no-pie", "c++ -x c++"])
def test_c_header(tmp_path, compiler):
    (tmp_path / "job.c").write_text(C_JOB)
    options = ["-g", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror", "-I", BUILD / "include"]
    build = [*compiler.split(), *options, "job.c", "-ldl"]
    subprocess.run(build, cwd=tmp_path, check=True, timeout=DEADLINE)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True, timeout=DEADLINE)
    assert run("record", "-o", "tape", "--", "./a.out", cwd=tmp_path).returncode == 0
    sites = [step["stack"][0] for step in records(tmp_path / "tape", "step")]
    assert ["job.c:4" in site for site in sites] == [True] * 3, sites


@each_python
def test_python_module(tmp_path, python):
    (tmp_path / "job.py").write_text(PYTHON_JOB)

    def steps(tape, *options):
        result = run("record", "-o", tape, *options, "--", python, "job.py", cwd=tmp_path)
        return result.returncode, [label(PYTHON_JOB, s) for s in records(tmp_path / tape, "step")]

    assert steps("tape") == (0, ["main", "thread", "thread"])
    assert steps("killed", *flags("kill step=2")) == (137, ["main", "thread"])
    shutil.copy(BUILD / "lib/ranktape/python/ranktape.py", tmp_path)
    subprocess.run([python, "job.py"], cwd=tmp_path, check=True, timeout=DEADLINE)
    assert steps("copied") == (0, ["main", "thread", "thread"])
