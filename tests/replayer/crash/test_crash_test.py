"""`crash-test` on a trainer whose flaws can be switched on."""

import json
import os
import subprocess
import sys

import pytest
from program import DEADLINE, ENVIRONMENT, RANKTAPE, ROOT, line_named, run

JOB = ROOT / "tests/e2e/jobs/resumable.py"
TRAINER = [sys.executable, "-S", JOB]
OPTIONS = ["--sim-gpus", 2, "--compare", "RESULT"]


def crash_test(tmp_path, flaws, *options):
    result = run("crash-test", "--json", *OPTIONS, *options, "--", *TRAINER, *flaws, cwd=tmp_path)
    assert result.stdout, result
    report = json.loads(result.stdout)
    assert result.returncode == (1 if report["findings"] else 0)
    return report


def found(report):
    return [(finding["result"], finding["site"]) for finding in report["findings"]]


def as_printed(command, folder):
    path = f"{RANKTAPE.parent}:{os.environ['PATH']}"
    return subprocess.run(
        command.replace("crash-test", "crash-test --json", 1),
        shell=True,
        cwd=folder,
        env={**ENVIRONMENT, "PATH": path},
        capture_output=True,
        text=True,
        timeout=DEADLINE,
    )


def test_a_sound_job_has_no_finding_and_each_state_is_resumed_once(tmp_path):
    report = crash_test(tmp_path, [])
    assert (report["findings"], report["untried"], report["notes"]) == ([], 0, [])
    # Two undisturbed runs, five of signals, a full disk and a killed writer.
    assert report["runs"] == report["states"] + 9
    assert report["points"] > report["states"] >= 15
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flaws", "result", "line", "words"),
    [
        ("in-place", "cannot-resume", "in-place", "after opening model.ckpt"),
        ("folders", "cannot-resume", "folders", "step-2/model.ckpt"),
        ("removes-first random-names", "lost-progress", "removes-first", "from step 0"),
        ("forgets", "diverged", "loads", "other output"),
    ],
)
def test_a_flaw_is_one_finding_and_its_command_shows_it_again(tmp_path, flaws, result, line, words):
    report = crash_test(tmp_path, flaws.split(), "--budget", 8)
    assert found(report) == [(result, line_named(JOB, line))]
    (finding,) = report["findings"]
    assert words in finding["what"]
    again = as_printed(finding["reproduce"], tmp_path)
    assert found(json.loads(again.stdout)) == found(report), again


def test_the_files_are_those_that_the_crash_left(tmp_path):
    fault = "kill-host path=model.ckpt nth=1 before=rename"
    report = crash_test(tmp_path, ["forgets"], "--fault", fault)
    assert [file["path"] for file in report["findings"][0]["files"]] == ["model.ckpt", "new.tmp"]


def test_ranks_that_do_not_agree_on_a_signal_hang(tmp_path):
    (finding,) = crash_test(tmp_path, ["stops-alone"])["findings"]
    assert (finding["result"], "signal=TERM" in finding["fault"]) == ("hang", True)


def test_a_full_disk_shows_a_save_that_ignores_errors(tmp_path):
    (finding,) = crash_test(tmp_path, ["ignores-errors"])["findings"]
    assert (finding["result"], finding["fault"].split()[0]) == ("cannot-resume", "disk-full")


def test_a_job_that_never_loads_loses_its_progress(tmp_path):
    (finding,) = crash_test(tmp_path, ["starts-anew"], "--budget", 2)["findings"]
    assert (finding["result"], "--resume" in finding["fix"]) == ("lost-progress", True)


def test_a_resume_command_is_not_blamed_before_the_first_checkpoint(tmp_path):
    resume = " ".join(map(str, TRAINER)) + " needs-checkpoint"
    assert found(crash_test(tmp_path, ["starts-anew"], "--resume", resume, "--budget", 9)) == []
    torn = crash_test(tmp_path, ["in-place", "starts-anew"], "--resume", resume, "--budget", 6)
    assert [(one["result"], one["step"]) for one in torn["findings"]] == [("cannot-resume", 4)]
    broken = crash_test(tmp_path, [], "--resume", "exit 7", "--budget", 2)
    assert "code 7" in broken["findings"][0]["what"]


def test_runs_that_already_differ_are_said_to_and_the_rest_is_checked(tmp_path):
    report = crash_test(tmp_path, ["random", "in-place"], "--budget", 3)
    assert (found(report)[0][0], report["compared"]) == ("cannot-resume", None)
    assert "already differ" in report["notes"][0]
    assert report["untried"] > 0


@pytest.mark.parametrize(
    ("words", "code", "says"),
    [
        ([*OPTIONS, "--", *TRAINER, "saves-elsewhere"], 3, "backup.ckpt, and a crash could harm"),
        (["--", "true"], 3, "saved nothing under $RANKTAPE_SCRATCH"),
        (["--", "sh", "-c", "echo broken; exit 5"], 3, "broken"),
        (["--compare", "(", "--", "true"], 2, "not a regular expression"),
        (["--compare", "LOSS", "--sim-gpus", 2, "--", *TRAINER], 3, "no line"),
        (["--fault", "kill step=99", *OPTIONS, "--", *TRAINER], 3, "never fired"),
        (["--resume", "nosuch", *OPTIONS, "--", *TRAINER], 2, "could not run it"),
        (["--compare", "", "--", "true"], 2, "it is empty"),
        ([], 2, "needs a command"),
    ],
)
def test_what_cannot_be_tested_is_refused(tmp_path, words, code, says):
    result = run("crash-test", *words, cwd=tmp_path)
    assert (result.returncode, says in result.stderr, result.stdout) == (code, True, ""), result


def test_a_saved_finding_fails_until_the_job_is_mended(tmp_path):
    script = tmp_path / "job.sh"
    start = 'cd "$RANKTAPE_SCRATCH"; test ! -e a || grep -q whole a || exit 1\n'
    script.write_text(start + "echo whole >a")
    result = run("crash-test", "--save", "found", "--", "sh", "job.sh", cwd=tmp_path)
    assert "found/01-cannot-resume/scenario.yaml" in result.stdout, result
    assert run("test", "found", cwd=tmp_path).returncode == 1
    script.write_text(start + "echo whole >b && mv b a")
    assert run("test", "found", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("script", "name", "left"),
    [
        ('rm "$(ls *.ckpt | head -n 1)"', "a.ckpt", ["b.ckpt"]),
        ("ln -sf $S/x latest", "latest", ["a.ckpt", "b.ckpt"]),
        ("ln a.ckpt $S/y; echo whole >$S/y", "a.ckpt", ["a.ckpt", "b.ckpt"]),
        ("test ! -e $S/x || echo whole >b.ckpt", "b.ckpt", ["a.ckpt", "b.ckpt"]),
    ],
)
def test_the_first_change_elsewhere_is_the_last(tmp_path, script, name, left):
    for old in "a.ckpt", "b.ckpt":
        (tmp_path / old).write_text("whole\n")
    script = f"S=$RANKTAPE_SCRATCH; {script}; echo 1 >$S/x"
    result = run("crash-test", "--", "sh", "-c", script, cwd=tmp_path)
    assert (result.returncode, f"changed {tmp_path / name}," in result.stderr) == (3, True), result
    assert {path.name: path.read_text() for path in tmp_path.glob("*.ckpt")} == dict.fromkeys(
        left, "whole\n"
    )


@pytest.mark.parametrize(
    "statements",
    [
        # A lock that is never written, an append, and a rename before the data is flushed.
        "open('lock', 'x').close(); open('a', 'w').write('1'); os.remove('lock')",
        "with open('a', 'a+') as f: f.seek(0); [*map(json.loads, f)]; print([0] * 9000, file=f)",
        "os.path.exists('a') and int(open('a').read())\n"
        "with open('b', 'w') as f: os.rename('b', 'a'); f.write('1')",
    ],
)
def test_less_usual_saves_have_points_whose_commands_work(tmp_path, statements):
    script = f"import json, os; os.chdir(os.environ['RANKTAPE_SCRATCH'])\n{statements}"
    report = json.loads(run("crash-test", "--json", "--", sys.executable, "-Sc", script).stdout)
    again = as_printed(report["findings"][0]["reproduce"], tmp_path)
    assert json.loads(again.stdout)["findings"][0]["result"] == "cannot-resume", again
