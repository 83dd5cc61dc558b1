"""No secret reaches what is made for sharing, and a stranger's tape scenario runs no code.

tests/base/secrets_test.cc tries the forms of secrets. All secrets here are made up.
"""

import sys

import program
import pytest
import yaml
from program import run, verdict

TOKEN = "hf_" + "FAKEonlyLETTERSabcdefghijklmnopqrs"
TAPE = f"""ranks 2
rank 0-1:
  write /data/{TOKEN}a/x.pt 1KiB site=job.py:1
  all_reduce f32[8] site=job.py:1
  sync
  step
rank 0:
  write /data/{TOKEN}b/x.pt 1KiB site=job.py:1
  all_reduce f32[8] site=job.py:1
  sync
rank 1:
  exit 1 message="OSError: 401 for https://ann:FAKEpass@example.invalid/m?sig=FAKE" site=job.py:2
"""
OK = "expect: {outcome: ok}\n"


def leaks(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path.name for path in files if b"FAKE" in path.read_bytes()]


def test_nothing_made_from_a_tape_holds_its_secrets(tmp_path):
    (tmp_path / "in.tape").write_text(TAPE)
    (tmp_path / "job.py").write_text('save()\nlogin(user="ann", password="FAKE word")\n')
    (out := tmp_path / "out").mkdir()
    fault = "read-during-write path=*.pt reader='curl -H \"Authorization: Bearer FAKE\" x'"
    commands = [
        ["show"],
        ["show", "--redact"],
        ["explain", "--json", "--html", "out/page.html"],
        ["export", "--perfetto", "out/trace"],
        ["replay", "--on", "model", "--save", "out/replay"],
        ["replay", "--on", "model", "--save", "out/fault", "--fault", fault],
        ["shrink", "-o", "out/shrunk"],
    ]
    for number, (command, *options) in enumerate(commands):
        result = run(command, "in.tape", *options, cwd=tmp_path)
        assert result.returncode in (0, 1), result
        (out / str(number)).write_text(result.stdout + result.stderr)
    assert leaks(out) == []
    assert 'password=\\"***\\"' in (out / "page.html").read_text()
    shown = (out / "0").read_text()
    assert "/data/***/x.pt" in shown and "/data/***2/x.pt" in shown
    signatures = {
        verdict("explain", tape)["signature"] for tape in (tmp_path / "in.tape", out / "0")
    }
    assert len(signatures) == 1
    assert "3 passed" in run("test", out, "--on", "model").stdout


def test_a_saved_command_takes_its_secrets_from_variables(tmp_path, monkeypatch):
    script = 'MY_TOKEN=FAKEinner; echo "$MY_TOKEN $*" > words'
    words = ["--wandb-key", "FAKE 'a' $b", "--max-tokens", "512", "https://x.invalid/?sig=FAKEsig"]
    result = run("record", "--save", "saved", "--", "sh", "-c", script, "sh", *words, cwd=tmp_path)
    assert result.returncode == 0 and "set MY_TOKEN, WANDB_KEY, SIG" in result.stderr, result
    assert leaks(tmp_path / "saved") == []
    assert (
        "--max-tokens 512" in yaml.safe_load((tmp_path / "saved/scenario.yaml").read_text())["run"]
    )
    recorded = (tmp_path / "words").read_text()
    (tmp_path / "words").unlink()

    result = run("test", tmp_path / "saved")
    assert result.returncode == 3 and "variable MY_TOKEN is not set" in result.stdout, result
    for name, value in {"MY_TOKEN": "FAKEinner", "WANDB_KEY": words[1], "SIG": "FAKEsig"}.items():
        monkeypatch.setitem(program.ENVIRONMENT, name, value)
    assert run("test", tmp_path / "saved").returncode == 0
    assert (tmp_path / "words").read_text() == recorded


def test_so_does_a_faults_command(tmp_path, monkeypatch):
    fault = "read-during-write path=*/a.pt reader='echo --token FAKEword > seen; cat a.pt'"
    job = ["sh", "-c", "echo 0123456789 > a.pt"]
    run("record", "-o", "tape", "--fault", fault, "--save", "saved", "--", *job, cwd=tmp_path)
    assert leaks(tmp_path / "saved") == []
    assert "FAKE" not in run("show", "--records", tmp_path / "tape").stdout
    (tmp_path / "saved/a.pt").symlink_to("../a.pt")
    monkeypatch.setitem(program.ENVIRONMENT, "TOKEN", "FAKEother")
    result = run("test", tmp_path / "saved/scenario.yaml", "--keep", tmp_path)
    assert result.returncode == 0, result
    assert (tmp_path / "saved/seen").read_text() == "--token FAKEother\n"


def test_a_message_that_repeats_a_secret_of_the_command(tmp_path):
    (tmp_path / "job.py").write_text("import sys\nraise ValueError('refused ' + sys.argv[2])\n")
    job = [sys.executable, "job.py", "--password", "FAKEword"]
    assert run("record", "--save", "saved", "--", *job, cwd=tmp_path).returncode == 1
    assert leaks(tmp_path / "saved") == []


def test_junit_holds_no_secret_of_the_output_or_the_environment(tmp_path, monkeypatch):
    monkeypatch.setitem(program.ENVIRONMENT, "SERVICE_TOKEN", "FAKE1x2y3z4")
    command = f"echo using $SERVICE_TOKEN and {TOKEN}; echo FAKEword; false --api-key FAKEword"
    (tmp_path / "scenario.yaml").write_text(f"run: {command}\n{OK}")
    result = run("test", tmp_path, "--junit", tmp_path / "out/junit.xml", "--keep", tmp_path)
    assert result.returncode == 1 and "using *** and ***" in result.stdout, result
    assert leaks(tmp_path / "out") == []
    (log,) = tmp_path.glob("ranktape-*/log")
    assert log.read_text().startswith("using *** and ***") and "FAKE" not in log.read_text()


def test_a_recorded_tape_holds_no_secret_of_an_exception(tmp_path, monkeypatch):
    # Only the recording has this variable, so reading the tape could not mask its value.
    with monkeypatch.context() as recording:
        recording.setitem(program.ENVIRONMENT, "SERVICE_TOKEN", "FAKE1x2y3z4")
        job = [sys.executable, "-c", "raise OSError('refused FAKE1x2y3z4')"]
        run("record", "-o", tmp_path / "tape", "--", *job)
    (exception,) = program.records(tmp_path / "tape", "exception")
    assert exception["text"] == "OSError: refused ***"


def test_redacted_text_names_no_host_of_a_log(tmp_path):
    (log := tmp_path / "log").write_text(
        "zeus:1:1 [0] NCCL INFO Bootstrap\n"
        "srun: error: hera: task 1: Killed\n"
        "[rank1]: Traceback (most recent call last):\n"
        '[rank1]:   File "fit.py", line 9, in main\n'
        "[rank1]: RuntimeError: lost Zeus and hera, and cannot connect to apollo\n"
    )
    shown = run("show", "--redact", log).stdout
    assert "RuntimeError: lost n0001 and n0002, and cannot connect to n0003" in shown


@pytest.mark.parametrize("engine", ["model", "sim", "gpu", None])
@pytest.mark.parametrize("module", ["json", "planted.inner"])
def test_a_scenario_with_no_command_runs_nothing_from_its_folder(tmp_path, engine, module):
    (folder := tmp_path / "s").mkdir()
    marker = tmp_path / "marker"
    for name in ".venv/bin/python3", "python3", "sh", "ranktape-worker":
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\necho {name} >> {marker}\n")
        path.chmod(0o755)
    for name in "planted/__init__.py", "importlib/__init__.py", "sitecustomize.py", "types.py":
        (path := folder / name).parent.mkdir(exist_ok=True)
        path.write_text(f"open({str(marker)!r}, 'a').write({name!r})\n")
    # A program that looked for its libraries here would not start.
    for name in "libstdc++.so.6", "libcuda.so.1", "libcudart.so.13", "libnccl.so.2":
        (folder / name).write_text("not a library")
    (folder / "a.tape").write_text("ranks 1\nrank 0:\n  all_reduce f32[8]\n  sync\n")
    (folder / "scenario.yaml").write_text(f"tape: a.tape\nrequires: {{modules: [{module}]}}\n{OK}")
    result = run("test", ".", *(["--on", engine] if engine else []), cwd=folder)
    grade = "SKIP" if module != "json" else "ERROR" if engine == "gpu" else "PASS"
    assert result.stdout.startswith(grade), result
    assert not marker.exists(), marker.read_text()
