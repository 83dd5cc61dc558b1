"""`ranktape test` as users run it: exit codes, output, JUnit and clean-up."""

import os
import select
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

RANKTAPE = os.path.abspath(os.environ["RANKTAPE"])
DEADLINE = 120
TAPE = "ranks 2\nrank 0-1:\n  repeat 3:\n    all_reduce f32[8]\n    sync\n    step\n"
OK = "expect: {outcome: ok}\n"
KILL = "faults: [kill rank=1 call=1]\n"


def write(folder: Path, text: str, name: str = "a") -> Path:
    (folder / "job.tape").write_text(TAPE)
    file = folder / f"{name}.scenario.yaml"
    file.write_text(text)
    return file


def run(*arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [RANKTAPE, "test", *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=DEADLINE,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
    )


@pytest.mark.parametrize("engine", ["sim", "model"])
def test_a_tape_runs_on_the_chosen_engine(tmp_path, engine):
    expect = f"expect: {{cause: rank-death, culprits: [1], engine: {engine}}}"
    result = run(write(tmp_path, "tape: job.tape\n" + KILL + expect), "--on", engine)
    assert result.returncode == 0, result
    assert result.stdout.startswith("PASS  a: ")
    assert result.stdout.endswith("\n1 passed, 0 failed\n")


def test_a_failure_shows_the_difference_and_the_log(tmp_path):
    write(tmp_path, "run: printf 'last <words> \\033\\377\\n'; exit 7\n" + OK, "a")
    write(tmp_path, "tape: job.tape\n" + OK, "b")
    report = tmp_path / "reports" / "junit.xml"
    result = run(tmp_path, "--junit", report)
    assert result.returncode == 1, result
    assert 'outcome: expected "ok", found "crash"' in result.stdout
    assert "last <words>" in result.stdout
    assert result.stdout.endswith("\n1 passed, 1 failed\n")
    suite = ElementTree.parse(report).find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("2", "1", "0")
    assert "last <words>" in suite.find("testcase[@name='a']/failure").text


@pytest.mark.parametrize("job", ["tape: job.tape\n", "run: 'true'\n"])
def test_a_fault_that_never_fired_is_no_pass(tmp_path, job):
    result = run(write(tmp_path, job + "faults: [kill rank=1 call=99]\n" + OK))
    assert result.returncode == 3, result
    assert "never fired" in result.stdout


@pytest.mark.parametrize(("engine", "reason"), [("model", "only tapes"), ("gpu", "needs 2 GPUs")])
def test_a_command_that_cannot_run_is_no_pass(tmp_path, engine, reason):
    result = run(write(tmp_path, "run: touch ran\ngpus: 2\n" + OK), "--on", engine)
    assert result.returncode == 3, result
    assert reason in result.stdout
    assert not (tmp_path / "ran").exists()


def test_nothing_runs_unless_every_file_is_good(tmp_path):
    write(tmp_path, "run: touch ran\n" + OK, "a")
    first = write(tmp_path, "run: x\nexpect:\n  outcome: hung\n", "b")
    second = write(tmp_path, "run: x\nfaults: [omm]\n" + OK, "c")
    result = run(tmp_path)
    assert result.returncode == 2, result
    assert f"{first}:3:12: unknown outcome 'hung'" in result.stderr
    assert f"{second}:2:10: " in result.stderr
    assert not (tmp_path / "ran").exists()


def test_no_scenarios_is_an_error(tmp_path):
    result = run(tmp_path)
    assert result.returncode == 2, result
    assert "no scenarios found" in result.stderr


def test_junit_never_overwrites_a_scenario(tmp_path):
    first = write(tmp_path, "run: 'true'\n" + OK, "a")
    second = write(tmp_path, "run: 'true'\n" + OK, "b")
    assert run("--junit", first, second).returncode == 2
    assert first.read_text() == second.read_text()


def test_a_command_gets_its_folder_scratch_and_path(tmp_path):
    command = 'test -d "$RANKTAPE_SCRATCH" && (echo "$RANKTAPE_SCRATCH"; command -v ranktape) >seen'
    result = run(write(tmp_path, f"run: {command}\n" + OK))
    assert result.returncode == 0, result
    scratch, found = (tmp_path / "seen").read_text().splitlines()
    assert not os.path.exists(scratch)
    assert os.path.samefile(found, RANKTAPE)


def test_a_list_of_words_is_passed_as_it_stands(tmp_path):
    result = run(write(tmp_path, "run: [touch, 'two $words']\n" + OK))
    assert result.returncode == 0, result
    assert (tmp_path / "two $words").exists()


def test_a_timeout_is_no_pass(tmp_path):
    result = run(write(tmp_path, "run: tail -f /dev/null\ntimeout: 200ms\n" + OK))
    assert result.returncode == 3, result
    assert "timeout" in result.stdout


def test_an_interrupt_ends_the_job_and_starts_no_other(tmp_path):
    write(tmp_path, "run: echo $$ >started; exec tail -f /dev/null\ntimeout: 1m\n" + OK, "a")
    write(tmp_path, "run: touch ran\n" + OK, "b")
    os.mkfifo(tmp_path / "started")
    report = tmp_path / "junit.xml"
    with (
        open(tmp_path / "started", "r+b", buffering=0) as started,
        subprocess.Popen([RANKTAPE, "test", tmp_path, "--junit", report]) as ranktape,
    ):
        assert select.select([started], [], [], DEADLINE)[0]
        job = int(started.readline())
        ranktape.send_signal(signal.SIGTERM)
        assert ranktape.wait(DEADLINE) != 0
    assert not os.path.exists(f"/proc/{job}")
    assert not (tmp_path / "ran").exists()
    assert ElementTree.parse(report).getroot().get("errors") == "2"
