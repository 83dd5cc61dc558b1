"""The conformance runner when cases go wrong, its table, and the docs' list of cases."""

import re
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

from program import BUILD, DEADLINE, RANKTAPE

ROOT = Path(__file__).parents[2]
PROGRAM = RANKTAPE.with_name("ranktape-conformance")


def conformance(*arguments, **settings):
    simulated = [ROOT / "tests/simulator/simulated", BUILD / "lib/ranktape/sim", "env"]
    variables = [f"RANKTAPE_SIM_{name.upper()}={value}" for name, value in settings.items()]
    command = [*simulated, *variables, PROGRAM, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)


def rows(text):
    cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return [row for row in cells if row and not row[0].startswith("---")]


def globs(text):
    return re.findall(r"`([A-Z][a-z]\w*\.[A-Z*][\w*]*)`", text)


def test_every_rule_has_a_case_and_every_case_a_rule():
    cases = conformance("--list").stdout.split()
    text = (ROOT / "docs/simulator.md").read_text()
    tables = rows(text[text.index("## Rules") : text.index("## PyTorch")])
    rules = [row for row in tables if row[1] != "Rule"]
    assert rules and cases
    for subject, _, named, hardware in rules:
        assert globs(named) and hardware, subject
    listed = [glob for row in rules for glob in globs(row[2])]
    assert [case for case in cases if not any(fnmatchcase(case, glob) for glob in listed)] == []
    listed += globs((ROOT / "docs/gpu-check.md").read_text())
    assert [glob for glob in listed if not any(fnmatchcase(case, glob) for case in cases)] == []


def test_the_table_says_what_a_differing_machine_did(tmp_path):
    """A simulator with the other rule for sends stands in for the hardware."""
    cases = ["Sends.Ninth*", "Mismatch.Kind"]
    files = [tmp_path / "sim", tmp_path / "other"]
    assert conformance("--results", files[0], *cases, "Cuda.Forked*").returncode == 0
    other = conformance(
        "--results", files[1], "--patience", "2", *cases, sends="rendezvous", gpus=1
    )
    assert other.returncode == 1, other
    table = subprocess.check_output(["awk", "-f", ROOT / "tests/gpu/table.awk", *files], text=True)
    found = {row[0].strip("`"): row[1:] for row in rows(table)}
    assert found["Mismatch.Kind"][:2] == ["yes", "basic"]
    assert found["Cuda.ForkedChildCannotUseIt"][:3] == ["", "basic", "not run on a GPU"]
    agree, _, hardware, simulator = found["Sends.NinthWaits"]
    assert agree == "**NO**"
    assert "finish alone: 0 (the rule: 8)" in hardware
    assert "finish alone: 8" in simulator


def test_a_stuck_case_is_killed_and_says_where():
    result = conformance("--patience", "1", "Sends.KeepTheirOrder*", sends="rendezvous")
    assert result.returncode == 1, result
    assert re.search(r"DIFFERS .* killed at the deadline, having last begun cuda", result.stdout)


def test_the_deadline_of_the_run_is_no_finding():
    cases = ["Sends.KeepTheirOrder*", "Mismatch.Kind"]
    result = conformance("--jobs", "1", "--deadline", "1", *cases, sends="rendezvous")
    assert result.returncode == 3, result
    assert re.search(r"not run Sends.Keep.* cut short", result.stdout)
    assert re.search(r"not run Mismatch.Kind.* no time was left", result.stdout)


def test_a_failed_control_leaves_what_one_rank_can_do():
    result = conformance("Control.*", "Mismatch.Kind", "Results.Split", memory=1 << 20)
    assert result.returncode == 1, result
    assert re.search(r"DIFFERS Control.*cudaMalloc.*: error 2", result.stdout)
    assert re.search(r"not run Mismatch.Kind.* the control case failed", result.stdout)
    assert "holds   Results.Split" in result.stdout


def test_bad_usage():
    for arguments in ["--jobs", "0"], ["--watch", "1s"], ["--often"], ["Nothing.*"]:
        result = conformance(*arguments)
        assert (result.returncode, result.stdout) == (2, ""), result
        assert result.stderr
