"""Compares verdicts with the truth, and prints the figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .cases import HEALTHY, SCRIPT, Case
from .faults import KINDS
from .harmless import CHANGES

RIGHT_RANK_PERCENT = 97
RIGHT_LINE_PERCENT = 90


@dataclass(frozen=True)
class Result:
    case: Case
    exit_code: int
    verdict: dict[str, Any]

    @property
    def is_healthy(self) -> bool:
        return self.case.kind == HEALTHY

    @property
    def is_ok(self) -> bool:
        return bool(self.verdict["outcome"] == "ok")

    @property
    def blames_innocent(self) -> bool:
        innocent = set(self.verdict.get("culprits", [])) - {self.case.guilty_rank}
        return bool(innocent) and self.verdict.get("confidence") == "high"

    @property
    def has_right_rank(self) -> bool:
        return not self.is_ok and self.verdict.get("culprits") == [self.case.guilty_rank]

    @property
    def has_right_line(self) -> bool:
        site = (self.verdict.get("site") or "").rpartition("/")[2]
        return not self.is_ok and site in [f"{SCRIPT}:{line}" for line in self.case.guilty_lines]

    def misses(self) -> list[str]:
        checks = {
            "called failed": self.is_healthy and not self.is_ok,
            f"exited {self.exit_code}": self.is_healthy and self.exit_code != 0,
            "innocent blamed": self.blames_innocent,
            "wrong rank": not self.is_healthy and self.case.ranks >= 3 and not self.has_right_rank,
            "wrong line": not self.is_healthy and not self.has_right_line,
        }
        return [name for name, is_missed in checks.items() if is_missed]


@dataclass(frozen=True)
class Share:
    count: int
    total: int

    @staticmethod
    def of(flags: Sequence[bool]) -> "Share":
        return Share(sum(flags), len(flags))

    def reaches(self, percent: int) -> bool:
        return 100 * self.count >= percent * self.total

    def __str__(self) -> str:
        return f"{self.count}/{self.total}" if self.total else "-"

    def with_percent(self) -> str:
        return f"{self} {self.count / self.total:6.1%}" if self.total else "-"


class Figures:
    def __init__(self, results: Sequence[Result]) -> None:
        healthy = [result for result in results if result.is_healthy]
        faulty = [result for result in results if not result.is_healthy]
        self.called_failed = Share.of([not result.is_ok for result in healthy])
        self.unknown = Share.of([result.verdict["outcome"] == "unknown" for result in healthy])
        self.innocent = Share.of([result.blames_innocent for result in results])
        self.right_rank = Share.of([r.has_right_rank for r in faulty if r.case.ranks >= 3])
        self.right_line = Share.of([result.has_right_line for result in faulty])
        self.unsound = sum(result.exit_code != 0 for result in healthy)

    def missed_targets(self) -> list[str]:
        checks = {
            "healthy runs called failed": self.called_failed.count == 0,
            "innocent ranks blamed": self.innocent.count == 0,
            "right rank": self.right_rank.reaches(RIGHT_RANK_PERCENT),
            "right line": self.right_line.reaches(RIGHT_LINE_PERCENT),
            "healthy programs that exit 0": self.unsound == 0,
        }
        return [name for name, is_met in checks.items() if not is_met]

    def cells(self) -> list[str]:
        counts = [str(self.called_failed), str(self.unknown), str(self.innocent)]
        return [*counts, self.right_rank.with_percent(), self.right_line.with_percent()]


def describe_miss(result: Result) -> str:
    case, verdict = result.case, result.verdict
    about = ", ".join([case.form, case.backend, f"{case.ranks} ranks", *case.noise])
    truth = case.kind
    if not result.is_healthy:
        lines = " or ".join(map(str, case.guilty_lines))
        truth += f", rank {case.guilty_rank}, {SCRIPT}:{lines}"
    fields = ("outcome", "cause", "culprits", "site", "confidence")
    return (
        f"{case.name}: {', '.join(result.misses())} ({about})\n"
        f"  truth    {truth}\n"
        f"  verdict  {', '.join(str(verdict.get(name)) for name in fields)}\n"
        f"           {verdict.get('summary')}"
    )


def table(results: Sequence[Result]) -> str:
    def row(title: str, cells: Sequence[str]) -> str:
        return f"{title:<26}" + "".join(f"{cell:>18}" for cell in cells)

    groups = {
        "all": results,
        "native": [result for result in results if not result.case.is_pytorch],
        "pytorch": [result for result in results if result.case.is_pytorch],
    }
    kinds = {kind: [result for result in results if result.case.kind == kind] for kind in KINDS}
    noises = {
        f"healthy, {name}": [r for r in results if r.is_healthy and name in r.case.noise]
        for name in CHANGES
    }
    titles = ["healthy failed", "of which unknown", "innocent blamed", "right rank", "right line"]
    targets = ["0", "", "0", f"{RIGHT_RANK_PERCENT}%", f"{RIGHT_LINE_PERCENT}%"]
    sections = [[row("", titles), row("target", targets)]]
    for section in groups, kinds, noises:
        sections.append(
            [row(name, Figures(some).cells()) for name, some in section.items() if some]
        )
    return "\n\n".join("\n".join(rows) for rows in sections if rows)
