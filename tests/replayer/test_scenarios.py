"""`ranktape test` as users run it: exit codes, output, JUnit and clean-up."""

import os
import re
import select
import shlex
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


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """Where failures leave their tapes."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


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
    third = write(tmp_path, "tape: job.tape\nfaults: [kill, no-nccl]\n" + OK, "d")
    fourth = write(tmp_path, "run: x\nrequires: {modules: torch>=2}\n" + OK, "e")
    (tmp_path / "junit.xml").write_text("<testsuites errors='0'/>")
    result = run(tmp_path, "--junit", tmp_path / "junit.xml")
    assert result.returncode == 2, result
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "1"
    assert f"{third}:2:16: " in result.stderr
    assert f"{fourth}:2:21: " in result.stderr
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
    assert "finished" not in result.stdout


@pytest.mark.parametrize(
    "text", ["run: no-such-command\nexpect: {outcome: crash}", "run: 'true'\ngpus: 2\n" + OK]
)
def test_a_job_that_never_began_is_no_pass(tmp_path, text):
    result = run(write(tmp_path, text))
    assert result.returncode == 3, result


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


def names(result):
    return sorted(re.findall(r"^PASS  (\S+):", result.stdout, re.MULTILINE))


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        (["-k", "oom"], ["oom-one", "oom-two"]),
        (["-k", "*-one"], ["kill-one", "oom-one"]),
        (["-k", "kill", "-k", "two"], ["kill-one", "oom-two"]),
        (["--tag", "slow"], ["kill-one", "oom-two"]),
        (["--without-tag", "slow"], ["oom-one"]),
        (["--tag", "slow", "-k", "oom"], ["oom-two"]),
        (["--tag", "slow", "--without-tag", "big"], ["kill-one"]),
        (["-k", "absent"], []),
        (["--tag", "slwo"], []),
        (["--tag", "big", "-k", "kill"], []),
    ],
)
def test_filters_choose_by_name_and_tag_and_must_leave_something(tmp_path, flags, chosen):
    for name, tags in {"oom-one": "[]", "oom-two": "[slow, big]", "kill-one": "slow"}.items():
        write(tmp_path, f"tape: job.tape\ntags: {tags}\n" + OK, name)
    result = run(tmp_path, "--on", "model", *flags)
    assert (result.returncode, names(result)) == (0 if chosen else 2, chosen), result


def test_a_list_runs_nothing(tmp_path):
    file = write(tmp_path, "run: touch ran\ntags: [x, y]\n" + OK)
    assert run(tmp_path, "--list").stdout == f"a\t{file}\tx,y\n"
    assert not (tmp_path / "ran").exists()


def test_parallel_scenarios_run_at_once(tmp_path):
    os.mkfifo(tmp_path / "meeting")
    write(tmp_path, "run: echo >meeting\ntimeout: 1m\n" + OK, "a")
    write(tmp_path, "run: cat meeting\ntimeout: 1m\n" + OK, "b")
    assert names(run(tmp_path, "-j", 2)) == ["a", "b"]


def test_a_matrix_runs_every_rank_and_position(tmp_path):
    matrix = "matrix: {rank: 0-1, step: [1, 2]}\nfaults: [kill rank=$rank step=$step]\n"
    expect = "expect: {culprits: [$rank], step: $step}"
    result = run(write(tmp_path, "tape: job.tape\n" + matrix + expect), "-j", 2)
    assert names(result) == [f"a[rank={r},step={s}]" for r in (0, 1) for s in (1, 2)], result


def test_a_failure_keeps_its_tape_and_can_be_rerun_alone(tmp_path, temporary):
    write(tmp_path, "run: echo code $n; exit $n\nmatrix: {n: [0, 1, 10]}\n" + OK, "two words")
    result = run(tmp_path, "-k", "n=0]", "-k", "n=1]")
    shown = dict(re.findall(r"^  (tape|log|rerun): +(.*)$", result.stdout, re.MULTILINE))
    assert list(temporary.iterdir()) == [Path(shown["tape"]).parent], result
    assert Path(shown["log"]).read_text() == "code 1\n"
    assert subprocess.run([RANKTAPE, "explain", shown["tape"]], timeout=DEADLINE).returncode == 1

    again = run(*shlex.split(shown["rerun"])[2:], "--keep", tmp_path / "kept")
    assert again.stdout.endswith("\n0 passed, 1 failed\n"), again
    assert len(list(tmp_path.glob("kept/*/tape"))) == 1


def test_each_repeat_has_an_empty_scratch_folder(tmp_path, temporary):
    file = write(tmp_path, 'run: mkdir "$RANKTAPE_SCRATCH/new" && echo >>count\n' + OK)
    result = run(file, "--repeat", 4, "-j", 2)
    assert (result.returncode, (tmp_path / "count").read_text()) == (0, "\n" * 4), result
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(
    ("expect", "complaint", "kept"),
    [("outcome: ok", "2 of 3 runs failed", 1), ("ranks: 0", "2 different verdicts", 2)],
)
def test_repeats_must_all_pass_and_agree(tmp_path, temporary, expect, complaint, kept):
    result = run(write(tmp_path, f"run: mkdir once\nexpect: {{{expect}}}"), "--repeat", 3)
    assert result.returncode == 1, result
    assert complaint in result.stdout
    assert [str(folder) in result.stdout for folder in temporary.iterdir()] == [True] * kept


@pytest.mark.parametrize(
    ("required", "reason"),
    [
        ("gpus: 2", "2 real GPUs"),
        ("modules: [json, no_such_module]", "module no_such_module"),
        ("programs: [sh, no-such-program]", "program no-such-program"),
    ],
)
def test_a_lacking_requirement_skips_visibly(tmp_path, required, reason):
    alone = write(tmp_path, f"run: touch ran\nrequires: {{{required}}}\n" + OK, "a")
    write(tmp_path, "run: 'true'\nrequires: {programs: sh}\n" + OK, "b")
    result = run(tmp_path, "--junit", tmp_path / "junit.xml")
    assert result.returncode == 0, result
    assert re.search(rf"^SKIP  a: .*{reason}", result.stdout, re.MULTILINE)
    assert result.stdout.endswith("\n1 passed, 0 failed, 1 skipped\n")
    assert reason in ElementTree.parse(tmp_path / "junit.xml").find(".//skipped").get("message")
    assert run(alone).returncode == 3
    assert run(tmp_path, "--no-skips").returncode == 3
    assert not (tmp_path / "ran").exists()


def test_a_requirement_is_also_looked_for_in_the_nearest_venv(tmp_path):
    programs = tmp_path / ".venv/bin"
    programs.mkdir(parents=True)
    for name in "python3", "only-here":
        (programs / name).symlink_to("/bin/true")
    (tmp_path / "below").mkdir()
    file = write(tmp_path / "below", "run: only-here\nrequires: {programs: only-here}\n" + OK)
    assert names(run(file)) == ["a"]


@pytest.mark.parametrize("key", ["prints", "says"])
def test_a_text_that_is_absent_fails(tmp_path, key):
    present = {"prints": "hello", "says": "finished"}[key]
    result = run(write(tmp_path, f"run: echo hello\n{key}: [{present}, absent]\n" + OK))
    assert result.returncode == 1, result
    assert f'{key}: "absent" is not in' in result.stdout
    assert f'"{present}" is not in' not in result.stdout
