"""`record --save` and `replay --save` write scenarios that `ranktape test` then meets."""

import shutil

import pytest
import yaml
from program import DEADLINE, TRAINER, run, started, wait_until

TAPE = "ranks 3\nrank 0-2:\n  repeat 3:\n    all_reduce f32[8] site=a.py:1\n    sync\n    step\n"


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "a project"
    folder.mkdir()
    (folder / "job.tape").write_text(TAPE)
    return folder


def passes(folder):
    result = run("test", folder, "--keep", folder.parent)
    assert result.returncode == 0, result
    return result.stdout.count("PASS")


def expected(file):
    expect = yaml.safe_load(file.read_text())["expect"]
    return expect["outcome"], expect["cause"], expect["culprits"]


def test_a_recorded_failure_is_saved_live_and_as_a_tape(project):
    (project / "trainer").symlink_to(TRAINER)
    faulty = ["--sim-gpus", 4, "--fault", "oom rank=1 step=2 min=4MiB"]
    result = run("record", *faulty, "--save", "cases/oom", "--", "./trainer", ".", cwd=project)
    assert result.returncode == 124, result
    moved = shutil.move(project, project.with_name("moved"))
    for name in "scenario.yaml", "replay.scenario.yaml":
        assert expected(moved / "cases/oom" / name) == ("hang", "oom", [1])
    assert passes(moved / "cases") == 2


def test_a_saved_command_keeps_its_words(project):
    words = ["sh", "-c", 'test "$0" = "a \'b\': \\$c #d"', "a 'b': $c #d"]
    assert run("record", "--save", "saved", "--", *words, cwd=project).returncode == 0
    assert expected(project / "saved/scenario.yaml") == ("ok", "none", [])
    assert passes(project / "saved") >= 1


def test_a_replay_is_saved_with_its_faults(project):
    result = run("replay", "job.tape", "--fault", "kill rank=2 step=1", "--save", "s", cwd=project)
    assert result.returncode == 1, result
    (project / "job.tape").unlink()
    assert expected(project / "s/scenario.yaml") == ("hang", "rank-death", [2])
    assert passes(project / "s") == 1


@pytest.mark.parametrize("words", [["replay", "job.tape"], ["record", "--", "touch", "ran"]])
def test_nothing_is_overwritten_or_saved_undecided(project, words):
    (project / "scenario.yaml").write_text("mine")
    assert run(words[0], "--save", ".", *words[1:], cwd=project).returncode == 2
    assert (project / "scenario.yaml").read_text() == "mine"
    assert not (project / "ran").exists()

    result = run(words[0], "--save", "s", "--fault", "kill call=99", *words[1:], cwd=project)
    assert result.returncode == 3, result
    assert not (project / "s").exists()


def test_an_interrupt_is_not_saved_as_the_failure(project):
    command = ["sh", "-c", "touch began; exec cat"]
    with started("record", "--save", "s", "--", *command, cwd=project) as process:
        wait_until((project / "began").exists)
        process.terminate()
        assert process.wait(DEADLINE) == 143
    assert not (project / "s").exists()
