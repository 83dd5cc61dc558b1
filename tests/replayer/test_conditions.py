"""What a scenario can say beyond one value for each field of the verdict."""

import pytest
from program import run

TAPE = "ranks 2\nrank 0-1:\n  barrier\nrank 0:\n  barrier\n"


def grade(tmp_path, scenario):
    (tmp_path / "job.tape").write_text(TAPE)
    (tmp_path / "scenario.yaml").write_text(scenario)
    return run("test", tmp_path, *(["--on", "model"] if "tape:" in scenario else []))


@pytest.mark.parametrize(
    ("expect", "code", "says"),
    [
        ("{outcome: {any-of: [crash, hang]}}", 0, "PASS"),
        ("{outcome: {any-of: [crash, ok]}}", 1, 'expected any of ["crash","ok"], found "hang"'),
        ("{outcome: {not: ok}, culprits: {not: [5]}}", 0, "PASS"),
        ("{outcome: {not: {any-of: [hang, crash]}}}", 1, "expected anything but"),
        ("{any-of: [{outcome: ok}, {outcome: hang, ranks: 2}]}", 0, "PASS"),
        ("{any-of: [{outcome: ok}, {outcome: hang, ranks: 3}]}", 1, "expected any of"),
        ("{outcome: {not: hung}}", 2, "did you mean 'hang'"),
        ("{outcome: {anyof: [ok]}}", 2, "did you mean 'any-of'"),
        ("{outcome: {any-of: []}}", 2, "needs a list"),
    ],
)
def test_alternatives_and_negation(tmp_path, expect, code, says):
    result = grade(tmp_path, f"tape: job.tape\nexpect: {expect}\n")
    assert (result.returncode, says in result.stdout + result.stderr) == (code, True), result


@pytest.mark.parametrize(("wanted", "code"), [(7, 0), (0, 1)])
def test_the_environment_and_the_exit_code(tmp_path, wanted, code):
    scenario = f"run: exit $CODE\nenv: {{CODE: 7}}\nexit-code: {wanted}\nexpect: {{ranks: 0}}\n"
    assert grade(tmp_path, scenario).returncode == code


def test_a_crash_test_expects_findings_and_refuses_the_keys_of_one_run(tmp_path):
    scenario = "run: cd $RANKTAPE_SCRATCH; test ! -e a -o -s a && echo 1 >a\ncrash-test: true\n"
    assert (
        grade(tmp_path, scenario + "expect: {findings: [{result: cannot-resume}]}").returncode == 0
    )
    assert grade(tmp_path, scenario + "expect: {outcome: ok}").returncode == 2
    refused = grade(tmp_path, scenario + "exit-code: 0\nexpect: {findings: []}")
    assert "exit-code is about one run" in refused.stderr
