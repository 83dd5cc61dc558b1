"""The pytest plugin. Its fixture `ranktape` records, replays or crash-tests a job.

    def test_survives_an_oom(ranktape):
        verdict = ranktape.record("torchrun train.py", sim_gpus=2, faults=["oom rank=1 step=3"])
        assert verdict.outcome == "ok"

If the test fails, its report has ranktape's explanation. docs/scenarios.md is the manual.
"""

from __future__ import annotations

import dataclasses
import json
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest


class RanktapeError(Exception):
    """ranktape refused its input, or could not run the job."""


@dataclasses.dataclass(frozen=True)
class Hazard:
    cause: str
    path: str | None
    site: str | None
    what: str


@dataclasses.dataclass(frozen=True)
class Verdict:
    """The fields are those of `explain --json`, and `fields` has the rest."""

    outcome: str
    cause: str
    culprits: list[int]
    site: str | None
    step: int | None
    summary: str
    hazards: list[Hazard]
    fields: dict[str, Any] = dataclasses.field(repr=False)
    tape: Path = dataclasses.field(repr=False)
    # These two are of a recorded command.
    exit_code: int | None = None
    output: str = dataclasses.field(default="", repr=False)

    @property
    def ok(self) -> bool:
        return self.outcome == "ok"


@dataclasses.dataclass(frozen=True)
class Finding:
    result: str
    fault: str | None
    site: str | None
    step: int
    what: str
    fix: str | None
    reproduce: str


@dataclasses.dataclass(frozen=True)
class CrashReport:
    """The fields are those of `crash-test --json`, and `fields` has the rest."""

    points: int
    findings: list[Finding]
    fields: dict[str, Any] = dataclasses.field(repr=False)

    @property
    def ok(self) -> bool:
        return not self.findings


class Ranktape:
    """A command is a string for /bin/sh, or a list of words.

    Other keyword arguments become options: `sim_gpus=2` is `--sim-gpus 2`.
    """

    def __init__(self, new_folder: Callable[[], Path], report: Callable[[str], None]) -> None:
        self._new_folder = new_folder
        self._report = report

    def record(
        self, command: str | Sequence[object], faults: Sequence[str] = (), **options: object
    ) -> Verdict:
        """Runs the command with a new $RANKTAPE_SCRATCH, and ends it if it hangs."""
        tape = self._new_folder() / "tape"
        flags = _flags(faults, {"on_hang": "end", **options})
        scratch = {"RANKTAPE_SCRATCH": str(self._new_folder())}
        done = _run(["record", "-o", tape, *flags, "--", *_words(command)], scratch)
        if not tape.exists():
            raise RanktapeError(done.stderr)
        output = done.stdout + done.stderr
        return dataclasses.replace(self.explain(tape), exit_code=done.returncode, output=output)

    def explain(self, tape: str | Path, **options: object) -> Verdict:
        return self._verdict(["explain", tape, *_flags((), options)], Path(tape))

    def replay(self, tape: str | Path, faults: Sequence[str] = (), **options: object) -> Verdict:
        return self._verdict(["replay", tape, *_flags(faults, options)], Path(tape))

    def crash_test(
        self, command: str | Sequence[object], faults: Sequence[str] = (), **options: object
    ) -> CrashReport:
        fields = _json(["crash-test", "--json", *_flags(faults, options), "--", *_words(command)])
        findings = [Finding(**_only(Finding, finding)) for finding in fields["findings"]]
        for one in findings:
            self._explain(f"{one.result}: {one.what}", [], one.site, one.fix, one.reproduce)
        return CrashReport(fields["points"], findings, fields)

    def _verdict(self, words: list[object], tape: Path) -> Verdict:
        fields = _json([*words, "--json"])
        hazards = [Hazard(**_only(Hazard, hazard)) for hazard in fields["hazards"]]
        lines = fields["chain"][1:] + [f"hazard: {hazard.what}" for hazard in hazards]
        headline = f"{fields['outcome']}, {fields['cause']}: {fields['summary']}"
        self._explain(headline, lines, fields["site"], fields["fix"], fields["reproduce"])
        for fault in fields["faults"]:
            if not fault["fired"]:
                raise RanktapeError(f'the fault "{fault["fault"]}" never fired')
        return Verdict(**{**_only(Verdict, fields), "hazards": hazards}, fields=fields, tape=tape)

    def _explain(self, headline: str, lines: list[str], *values: str | None) -> None:
        labelled = zip(("site", "usual fix", "reproduce"), values)  # noqa: B905 (Python 3.8)
        lines = lines + [f"{label}: {value}" for label, value in labelled if value]
        self._report("\n  ".join([headline, *lines]))


def _only(kind: Any, fields: dict[str, Any]) -> dict[str, Any]:
    return {key.name: fields[key.name] for key in dataclasses.fields(kind) if key.name in fields}


def _words(command: str | Sequence[object]) -> list[object]:
    return ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)


def _flags(faults: Sequence[str], options: dict[str, object]) -> list[str]:
    flags = [f"--fault={fault}" for fault in ([faults] if isinstance(faults, str) else faults)]
    for name, value in options.items():
        if value is not None and value is not False:
            flags.append("--" + name.replace("_", "-") + ("" if value is True else f"={value}"))
    return flags


def _run(words: list[object], environment: dict[str, str]) -> subprocess.CompletedProcess[str]:
    # The virtual environment need not be active.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    return subprocess.run(
        [shutil.which("ranktape", path=path) or "ranktape", *map(str, words)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, "PATH": path, **environment},
        check=False,
    )


def _json(words: list[object]) -> dict[str, Any]:
    done = _run(words, {})
    if not done.stdout:
        raise RanktapeError(done.stderr)
    fields: dict[str, Any] = json.loads(done.stdout)
    return fields


@pytest.fixture
def ranktape(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Ranktape:
    """Records, replays, explains or crash-tests a job."""
    return Ranktape(
        lambda: tmp_path_factory.mktemp("ranktape"),
        lambda text: request.node.add_report_section("call", "ranktape", text),
    )
