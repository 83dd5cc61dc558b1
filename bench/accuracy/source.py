"""A program as a tree, which can be printed as Python and walked without running it.

Walking tells which lines a rank runs, and with which loop variables. A change is always put at a
point of such a walk, so it is sure to take effect.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import cache
from types import CodeType
from typing import Literal

Scope = dict[str, int]
# A `leave` is a `continue` or a `return`. The last two roles mark a place and print nothing.
Role = Literal["plain", "alloc", "call", "leave", "step-end", "epoch-end"]


@dataclass(frozen=True)
class Call:
    """A call of `dist`. The fields are source text, and `tensor` decides the size and the type."""

    op: str
    tensor: str = ""
    other: str = ""
    peer: str = ""
    group: str = ""
    reduction: str = ""

    def __str__(self) -> str:
        gathers = self.op in ("all_gather_into_tensor", "all_to_all_single")
        tensors = [self.other, self.tensor] if gathers else [self.tensor, self.other]
        keywords = {
            "dst" if self.op == "send" else "src": self.peer,
            "op": self.reduction,
            "group": self.group,
        }
        arguments = [*tensors, *(f"{key}={value}" for key, value in keywords.items() if value)]
        return f"dist.{self.op}({', '.join(filter(None, arguments))})"


@dataclass(eq=False)
class Line:
    text: str
    role: Role = "plain"
    # This is absent where the framework makes the calls, as in `backward()`.
    call: Call | None = None
    # A harmless change added this line, and no fault is put on it.
    is_noise: bool = False


@dataclass(eq=False)
class If:
    test: str
    body: list["Node"]
    # A walk uses this in place of a test that depends on a tensor.
    known: str = ""


@dataclass(eq=False)
class For:
    variable: str
    stop: str
    body: list["Node"]
    start: str = "0"
    # The rest of the program raises no error if this loop runs more or fewer times.
    is_elastic: bool = False


@dataclass(eq=False)
class Block:
    """Any other compound statement. A walk enters it only if it is `walked`."""

    header: str
    body: list["Node"]
    walked: bool = True


@dataclass(eq=False)
class Part:
    """Lines that are a function of one loop variable, in a program that has helper functions."""

    name: str
    parameter: str
    body: list["Node"]


Node = Line | If | For | Block | Part


@dataclass
class Program:
    is_pytorch: bool
    ranks: int
    backend: str
    form: str
    layout: str
    steps: int = 0
    # These say how it is run: whether every send waits, and whether the ranks outlive a failed one.
    sends_wait: bool = False
    is_patient: bool = False
    noise: list[str] = field(default_factory=list)
    # The head is always at the top level. The other three follow it in this order.
    head: list[Node] = field(default_factory=list)
    setup: list[Node] = field(default_factory=list)
    training: list[Node] = field(default_factory=list)
    ending: list[Node] = field(default_factory=list)
    # These two point into the tree: one batch's lines, and the last layer's line under PyTorch.
    batch: list[Node] = field(default_factory=list)
    last_layer: tuple[list[Node], Line] | None = None

    @property
    def library(self) -> str:
        return "torch" if self.is_pytorch else "gpu"

    def ones(self, size: object, dtype: str = "") -> str:
        """Returns an expression that makes a tensor."""
        typed = f", dtype={self.library}.{dtype}" if dtype else ""
        return f"{self.library}.ones({size}{typed}, device=device)"

    def leave_batch(self) -> Line:
        return Line("return" if self.layout == "helpers" else "continue", "leave")


def alloc(text: str) -> Line:
    return Line(text, "alloc")


def call(
    op: str, tensor: str = "", other: str = "", peer: str = "", group: str = "", reduction: str = ""
) -> Line:
    made = Call(op, tensor, other, peer, group, reduction)
    return Line(str(made), "call", made)


def plain(*texts: str) -> list[Node]:
    return [Line(text) for text in texts]


@dataclass(frozen=True)
class Visit:
    """A rank's arrival at a node. The scope holds `rank`, `world` and the loop variables."""

    node: Node
    siblings: list[Node]
    scope: Scope

    @property
    def index(self) -> int:
        return self.siblings.index(self.node)

    def insert(self, *nodes: Node, after: bool = False) -> None:
        at = self.index + after
        self.siblings[at:at] = nodes

    def replace(self, *nodes: Node) -> None:
        at = self.index
        self.siblings[at : at + 1] = nodes


@cache
def _compiled(expression: str) -> CodeType:
    return compile(expression, "<generated>", "eval")


def value(expression: str, scope: Scope) -> int:
    return int(eval(_compiled(expression), {}, scope))


def walk(nodes: list[Node], scope: Scope) -> Generator[Visit, None, str]:
    """Yields what a rank runs, in order. Returns the statement that left the nodes, if one did."""
    for node in nodes:
        yield Visit(node, nodes, scope)
        left = ""
        if isinstance(node, Line):
            left = node.text if node.role == "leave" else ""
        elif isinstance(node, If):
            if value(node.known or node.test, scope):
                left = yield from walk(node.body, scope)
        elif isinstance(node, For):
            yield from walk_turns(node, scope, turns(node, scope))
        elif isinstance(node, Part):
            kept = {name: scope[name] for name in ("rank", "world", node.parameter)}
            left = yield from walk(node.body, kept)
            left = "" if left == "return" else left
        elif node.walked:
            left = yield from walk(node.body, scope)
        if left:
            return left
    return ""


def turns(loop: For, scope: Scope) -> range:
    return range(value(loop.start, scope), value(loop.stop, scope))


def walk_turns(loop: For, scope: Scope, numbers: range) -> Iterator[Visit]:
    for number in numbers:
        yield from walk(loop.body, {**scope, loop.variable: number})


def walk_rank(program: Program, rank: int) -> list[Visit]:
    scope = {"rank": rank, "world": program.ranks}
    sections = program.setup, program.training, program.ending
    return [visit for nodes in sections for visit in walk(nodes, scope)]


Row = tuple[str, Node | None]


def _rows(nodes: list[Node], depth: int, functions: list[Row] | None) -> list[Row]:
    """Parts are added to `functions`, or are printed in place if that is None."""
    rows: list[Row] = []
    indent = "    " * depth
    for node in nodes:
        if isinstance(node, Line):
            if node.text:
                rows.append((indent + node.text, node))
        elif isinstance(node, Part) and functions is None:
            rows += _rows(node.body, depth, None)
        elif isinstance(node, Part):
            assert functions is not None
            signature = f"{node.name}({node.parameter})"
            body = _rows(node.body, 1, functions)
            functions += [("", None), (f"def {signature}:", None), *body]
            rows.append((indent + signature, node))
        else:
            if isinstance(node, For):
                bounds = node.stop if node.start == "0" else f"{node.start}, {node.stop}"
                header = f"for {node.variable} in range({bounds})"
            else:
                header = f"if {node.test}" if isinstance(node, If) else node.header
            rows += [(f"{indent}{header}:", node), *_rows(node.body, depth + 1, functions)]
    return rows


def render(program: Program) -> tuple[str, dict[Node, int]]:
    """Returns the source text, and the line number of each node."""
    gap: list[Row] = [("", None)]
    rows = _rows(program.head, 0, None) + gap
    work = program.training + program.ending
    if program.layout == "flat":
        rows += _rows(program.setup + work, 0, None)
    else:
        if program.layout == "helpers":
            functions: list[Row] = []
            main = _rows(work, 1, functions)
            rows += _rows(program.setup, 0, None) + functions + gap
        else:
            main = _rows(program.setup + work, 1, None)
        rows += [("def main():", None), *main, *gap, ("main()", None)]
    numbers = {node: number for number, (_, node) in enumerate(rows, 1) if node is not None}
    return "".join(f"{text}\n" for text, _ in rows), numbers
