"""Where `explain --html` and `export` write, and what they refuse."""

import shutil
from pathlib import Path

import pytest
from program import ROOT, run

TAPE = ROOT / "scenarios/tapes/mismatch.tape"
each_picture = pytest.mark.parametrize(
    ("command", "flag"), [("explain", "--html"), ("export", "--perfetto")]
)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_page_changes_neither_verdict_nor_exit_code(tmp_path: Path, flags: list[str]) -> None:
    plain = run("explain", TAPE, *flags)
    drawn = run("explain", TAPE, *flags, "--html", tmp_path / "page.html")
    assert (drawn.returncode, drawn.stdout, drawn.stderr) == (1, plain.stdout, "")
    assert (tmp_path / "page.html").read_text().startswith("<!DOCTYPE html>")


@each_picture
def test_the_same_input_gives_the_same_bytes(tmp_path: Path, command: str, flag: str) -> None:
    for name in "ab":
        run(command, TAPE, flag, tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() != b""


@each_picture
def test_an_unwritable_file(tmp_path: Path, command: str, flag: str) -> None:
    for file in (tmp_path / "absent/out", tmp_path, "/dev/full"):
        result = run(command, TAPE, flag, file)
        assert result.returncode == 2
        assert f"cannot write {file}: " in result.stderr
    assert run(command, TAPE, flag, "").returncode == 2


@each_picture
def test_bad_input_leaves_an_older_file(tmp_path: Path, command: str, flag: str) -> None:
    (tmp_path / "bad.tape").write_text("ranks 2\nrank 5:\n")
    (tmp_path / "out").write_text("older")
    result = run(command, tmp_path / "bad.tape", flag, tmp_path / "out")
    assert result.returncode == 2
    assert "bad.tape:2" in result.stderr
    assert (tmp_path / "out").read_text() == "older"


@each_picture
def test_a_text_tape_is_never_overwritten(tmp_path: Path, command: str, flag: str) -> None:
    tape = Path(shutil.copy(TAPE, tmp_path))
    (tmp_path / "soft").symlink_to(tape)
    (tmp_path / "hard").hardlink_to(tape)
    for name in (tape.name, "soft", "hard"):
        result = run(command, tape, flag, name, cwd=tmp_path)
        assert result.returncode == 2
        assert "is the input" in result.stderr
    assert tape.read_bytes() == TAPE.read_bytes()


@each_picture
def test_a_recorded_tape_is_never_changed(tmp_path: Path, command: str, flag: str) -> None:
    tape = tmp_path / "run"
    assert run("record", "-o", tape, "--", "true").returncode == 0
    before = {path: path.read_bytes() for path in tape.iterdir()}
    part = next(iter(before))
    (tmp_path / "hard").hardlink_to(part)
    (tmp_path / "soft").symlink_to(tape)
    for file in (part, tmp_path / "hard", tmp_path / "soft/new", "new"):
        result = run(command, tape, flag, file, cwd=tape)
        assert result.returncode == 2
        assert "is inside the input" in result.stderr
    assert {path: path.read_bytes() for path in tape.iterdir()} == before
    assert run(command, tape, flag, "../run.out", cwd=tape).returncode == 0
