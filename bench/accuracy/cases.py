"""Turns a seed and a case's name into source text and its truth."""

import re
from dataclasses import dataclass
from random import Random

from . import faults, harmless, programs
from .source import Node, render

HEALTHY = "healthy"
SCRIPT = "train.py"


@dataclass(frozen=True)
class Case:
    """All that is known of a run beforehand. The diagnosis never sees it."""

    name: str
    seed: int
    kind: str
    guilty_rank: int | None
    guilty_lines: list[int]
    is_pytorch: bool
    ranks: int
    backend: str
    form: str
    noise: list[str]
    sends_wait: bool
    is_patient: bool


def names(runs: int, pytorch_runs: int) -> list[str]:
    counts = {
        "native-healthy": runs,
        "native-faulty": runs,
        "pytorch-healthy": pytorch_runs // 2,
        "pytorch-faulty": pytorch_runs - pytorch_runs // 2,
    }
    return [f"{prefix}-{number}" for prefix, count in counts.items() for number in range(count)]


def kind_of(name: str) -> str:
    """The kinds take turns, so that each gets an equal share."""
    match = re.fullmatch(r"(native|pytorch)-(healthy|faulty)-(\d+)", name)
    if not match:
        raise ValueError(f"{name} is not the name of a case, such as native-faulty-12")
    kinds = list(faults.KINDS if match[1] == "pytorch" else faults.NATIVE_KINDS)
    return HEALTHY if match[2] == HEALTHY else kinds[int(match[3]) % len(kinds)]


def generate(seed: int, name: str) -> tuple[Case, str]:
    """Returns the case and its source text. They depend on nothing but the arguments."""
    kind, random = kind_of(name), Random(f"{seed}/{name}")
    rank = None
    guilty: list[Node] = []
    while True:
        program = programs.make(random, name.startswith("pytorch"))
        harmless.add_some(program, random)
        if kind == HEALTHY:
            if random.random() < 0.15:
                programs.add_finally(program)
            break
        rank = random.randrange(program.ranks)
        try:
            guilty = faults.KINDS[kind](faults.Target(program, rank, random))
            break
        except faults.NoPlaceError:
            continue
    text, numbers = render(program)
    case = Case(
        name=name,
        seed=seed,
        kind=kind,
        guilty_rank=rank,
        guilty_lines=sorted({numbers[node] for node in guilty}),
        is_pytorch=program.is_pytorch,
        ranks=program.ranks,
        backend=program.backend,
        form=program.form,
        noise=program.noise,
        sends_wait=program.sends_wait,
        is_patient=program.is_patient,
    )
    return case, text
