"""Bad usage and bad files give exit code 2, a place and a cause, and change nothing."""

import shlex
from pathlib import Path

import pytest
from frames import chunk, record, write_tape
from program import run, verdict

TAPE = "ranks 2\nrank 0-1:\n  barrier\n"
MARK = ["--", "touch", "ran"]


def refusal(folder, *arguments):
    before = sorted(folder.iterdir())
    result = run(*arguments, cwd=folder)
    assert (result.returncode, result.stdout) == (2, ""), result
    assert sorted(folder.iterdir()) == before
    return result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "record"),
        (["explian"], "explian"),
        (["explain"], "INPUT"),
        (["explain", "absent"], "absent: No such file"),
        (["explain", "."], "not a tape"),
        (["record"], "needs a command"),
        (["record", "--", "./absent"], "./absent"),
        (["record", "--sim-gpus", "0", *MARK], "--sim-gpus"),
        (["record", "--on-hang", "wait", *MARK], "--on-hang"),
        (["record", "--fault", "oom rnak=1", *MARK], "column 5: unexpected 'rnak='"),
        (["replay", "job.tape", "--on", "tpu"], "--on"),
        (["replay", "job.tape", "--fault", "kill call=x"], "column 6: 'x' is not a whole number"),
    ],
)
def test_bad_usage(tmp_path, arguments, message):
    (tmp_path / "job.tape").write_text(TAPE)
    assert message in refusal(tmp_path, *arguments)


@pytest.mark.parametrize(
    ("options", "command"),
    [
        ("record -o run", "torchrun --nproc-per-node 2 train.py"),
        ("record", "touch ran"),
        ("record -orun --sim-gpus=2 --fault 'oom rank=1'", "sh -c 'touch ran' -o x"),
        ("record -o run", "env -- touch ran"),
        ("doctor --json", "python3 train.py"),
        ("explore --sim-gpus 2", "touch ran"),
        ("explore --sim-gpus 2", "/bin/true"),
    ],
)
def test_forgotten_dashes_get_the_corrected_line(tmp_path: Path, options: str, command: str):
    message = refusal(tmp_path, *shlex.split(options), *shlex.split(command))
    assert message.endswith(f"put -- before the command to run: ranktape {options} -- {command}\n")


@pytest.mark.parametrize(
    "line",
    [
        "record --outptu run touch ran",
        "record tape -- touch ran",
        "record --sim-gpus 0 -- touch ran",
        "record -o",
        "explore absent.tape --sav found",
        "explore true --sav found",
        "explain true false",
    ],
)
def test_other_mistakes_are_not_blamed_on_dashes(tmp_path: Path, line: str):
    (tmp_path / "true").write_text(TAPE)
    assert "put --" not in refusal(tmp_path, *line.split())


@pytest.mark.parametrize("command", ["explain", "replay", "show"])
def test_a_bad_text_tape(tmp_path, command):
    (tmp_path / "job.tape").write_text(TAPE + "  all_redcue f32[8]\n")
    assert "job.tape:4:3: unknown action 'all_redcue'" in refusal(tmp_path, command, "job.tape")


@pytest.fixture
def events(tmp_path):
    assert run("record", "-o", tmp_path / "tape", "--", "true").returncode == 0
    return tmp_path / "tape/events-000001"


def test_a_damaged_tape(tmp_path, events):
    content = events.read_bytes()
    events.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert "tape/events-000001: damaged at byte " in refusal(tmp_path, "explain", "tape")


def test_a_cut_tape_is_read_but_is_never_ok(events):
    events.write_bytes(events.read_bytes()[:-1])
    assert verdict("explain", events.parent)["outcome"] == "unknown"


def test_a_part_of_a_tape(tmp_path, events):
    assert "name the folder" in refusal(tmp_path, "explain", events)


@pytest.mark.parametrize(
    "arguments", [["record", "-o", "tape", *MARK], ["replay", "job.tape", "-o", "tape"]]
)
def test_an_existing_tape_is_untouched(tmp_path, events, arguments):
    (tmp_path / "job.tape").write_text(TAPE)
    before = events.read_bytes()
    assert "never overwritten" in refusal(tmp_path, *arguments)
    assert list(events.parent.iterdir()) == [events]
    assert events.read_bytes() == before


def test_a_process_with_the_lowest_pid(tmp_path):
    """A fuzzer found that it was negated, which the sanitizer preset reports."""
    rank = record("rank", sequence=1, time=1, amount=1)
    assert verdict("explain", write_tape(tmp_path / "tape", chunk(1 << 31, [rank])))["ranks"] == 1
