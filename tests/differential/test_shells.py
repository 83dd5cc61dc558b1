"""Launch scripts see their own environment, and their children are recorded whatever they set."""

import os
import subprocess
import sys

import pytest
from harness import same
from program import brief, records, run, verdict

# These jobs print their environment, so they get next to none of this machine's.
UNSET = {name: None for name in os.environ if name != "PATH"}
# It prints its environment, and makes a step if it is recorded with the Python adapter.
CHILD = """
import importlib.util, os, sys
print(sorted(os.environ.items()), sys.path)
if importlib.util.find_spec("ranktape"):
    __import__("ranktape").step()
"""


def compiled(path, source, *options):
    subprocess.run(["cc", "-xc", "-", "-o", path, *options], input=source, text=True, check=True)
    return path


@pytest.mark.parametrize("value", [None, "", ":", "libz.so.1", "libz.so.1 libm.so.6:"])
def test_the_environment_is_the_jobs_own(tmp_path, value):
    script = "env; bash -c env; sh -c 'sh -c env'"
    variables = {"LD_PRELOAD": value, "PYTHONPATH": value, "LD_LIBRARY_PATH": value}
    if value == "":
        variables["ASAN_OPTIONS"] = ""
    elif value:
        # A sanitized ranktape has to start behind that library too.
        variables["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    same(["sh", "-c", script], tmp_path, env=UNSET | variables)


def test_the_simulator_adds_only_its_settings(tmp_path):
    script = "echo ${LD_PRELOAD-none} ${PYTHONPATH-none} ${LD_LIBRARY_PATH-none}; env -i env"
    command = ["env", "-i", "sh", "-c", script]
    result = run("record", "-o", tmp_path / "tape", "--sim-gpus", 1, "--", *command)
    first, *rest = result.stdout.splitlines()
    assert first == "none none none"
    assert "RANKTAPE_SIM_GPUS=1" in rest
    assert all(line.startswith("RANKTAPE_SIM_") for line in rest)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_the_usual_lines_of_a_launch_script(tmp_path, shell):
    sanitized = compiled(tmp_path / "sanitized", "int main() {}", "-fsanitize=address")
    script = f"""
        (export PYTHONPATH=$PYTHONPATH:/opt/x; {sys.executable} tools/train.py; echo $?)
        (export PYTHONPATH=${{PYTHONPATH:-.}}; {sys.executable} tools/train.py; echo $?)
        (export LD_PRELOAD=${{LD_PRELOAD:-libz.so.1}}; grep -q libz.so /proc/self/maps; echo $?)
        (ASAN_OPTIONS=detect_leaks=0 {sanitized}; echo $?)
        [ -z "${{LD_PRELOAD+set}}" ]; echo $?
    """
    files = {"own.py": "", "tools/train.py": "import own"}
    assert same([shell, "-c", script], tmp_path, env=UNSET, files=files).stdout == "0\n" * 5


@pytest.mark.parametrize(
    "start",
    [
        "export LD_PRELOAD=libz.so.1; {child}",
        "unset LD_PRELOAD PYTHONPATH; exec {child}",
        "env -i {child}",
        "echo | xargs env -u LD_PRELOAD PYTHONPATH=/own {child}",
    ],
)
def test_a_script_cannot_lose_the_recorder(tmp_path, start):
    script = start.format(child=f"{sys.executable} child.py")
    result = same(["bash", "-c", script], tmp_path, env=UNSET, files={"child.py": CHILD})
    assert len(records(result.tape, "step")) == 1


def test_every_way_to_run_a_program(tmp_path):
    source = r"""
        #define _GNU_SOURCE
        #include <fcntl.h>
        #include <spawn.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        #define RUN(call) if (vfork() == 0) { call; _exit(99); } wait(&status); failed |= status
        int main(int count, char** given) {
          char *python = given[1], *words[] = {python, "child.py", NULL};
          char *own[] = {"LD_PRELOAD=libz.so.1", "A=it's", NULL}, line[4096];
          int status, failed = 0;
          pid_t pid;
          clearenv();
          RUN(execv(python, words));
          setenv("LD_PRELOAD", "", 1);
          RUN(execvp(python, words));
          RUN(execve(python, words, own));
          RUN(execvpe(python, words, own));
          RUN(execl(python, python, "child.py", NULL));
          RUN(execlp(python, python, "child.py", NULL));
          RUN(execle(python, python, "child.py", NULL, own));
          RUN(fexecve(open(python, O_RDONLY), words, own));
          RUN(execveat(AT_FDCWD, python, words, NULL, 0));
          failed |= posix_spawn(&pid, python, NULL, NULL, words, own) || wait(NULL) != pid;
          failed |= posix_spawnp(&pid, python, NULL, NULL, words, own) || wait(NULL) != pid;
          snprintf(line, sizeof line, "%s 'child.py'; echo \"$0\" $# it\\'s; exit 5", python);
          printf("%d %d\n", system(line), system(NULL));
          FILE* pipe = popen(line, "r");
          while (fgets(line, sizeof line, pipe)) fputs(line, stdout);
          printf("%d %d\n", pclose(pipe), execv("/missing", words));
          perror("execv");
          return failed;
        }"""
    job = compiled(tmp_path / "job", source)
    result = same([job, sys.executable], tmp_path, env=UNSET, files={"child.py": CHILD})
    assert result.returncode == 0
    assert len(records(result.tape, "step")) == 13


def test_a_script_with_no_first_line(tmp_path):
    script = tmp_path / "launch"
    script.write_text("echo ran; exit 4\n")
    script.chmod(0o755)
    result = run("record", "-o", tmp_path / "tape", "--", script)
    assert (result.returncode, result.stdout) == (4, "ran\n")


STATIC_LAUNCHER = """
    #include <sys/wait.h>
    #include <unistd.h>
    extern char** environ;
    int main(int count, char** words) {
      if (count == 1) return usleep(1500000);
      if (fork() == 0) execve(words[2], words + 2, *words[1] == 'k' ? environ : NULL);
      wait(NULL);
    }"""
# It stays for long enough to be seen on a busy machine.
LINGERING = ["/bin/sleep", "1.5"]


@pytest.mark.parametrize(
    ("words", "gap"),
    [
        (["keep", *LINGERING], None),
        (["clear", *LINGERING], "the process 'sleep' was not recorded"),
        ([], "the program 'static' was not recorded"),
    ],
)
def test_what_a_static_program_hides_is_a_gap(tmp_path, words, gap):
    launcher = compiled(tmp_path / "static", STATIC_LAUNCHER, "-static")
    tape = tmp_path / "tape"
    result = run("record", "-o", tape, "--", "sh", "-c", '"$@"; true', "sh", launcher, *words)
    assert result.returncode == 0, result
    assert verdict("explain", tape)["outcome"] == ("unknown" if gap else "ok")
    assert gap is None or (gap in result.stderr and gap in run("explain", tape).stdout)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_users_process_runs_unchanged_and_is_a_gap(tmp_path):
    command = ["setpriv", "--reuid=65534", "sh", "-c", "env; sleep 1.5"]
    result = same(command, tmp_path, env=UNSET)
    assert brief(verdict("explain", result.tape)) == ("unknown", "unknown", [])
