"""Changes that make one rank of a healthy program go wrong. Each returns the guilty lines."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from .harmless import try_allocation
from .programs import add_finally
from .source import (
    Block,
    Call,
    For,
    If,
    Line,
    Node,
    Program,
    Visit,
    call,
    turns,
    walk,
    walk_rank,
    walk_turns,
)

WHOLE_TENSOR = ("all_reduce", "broadcast", "send", "recv")
SHARDED = ("all_gather_into_tensor", "reduce_scatter_tensor")


class NoPlaceError(Exception):
    """The program has no place for this kind of change."""


def _own_line(visit: Visit) -> Line | None:
    return visit.node if isinstance(visit.node, Line) and not visit.node.is_noise else None


def _call(visit: Visit) -> Call | None:
    line = _own_line(visit)
    return line.call if line else None


def _is_work(visit: Visit) -> bool:
    """Says whether this is an allocation or a call of the program's own, within a step."""
    line = _own_line(visit)
    return line is not None and line.role in ("alloc", "call") and "step" in visit.scope


@dataclass
class Target:
    """The rank that is to go wrong."""

    program: Program
    rank: int
    random: Random

    def pick(self, fits: Callable[[Visit], object]) -> Visit:
        """Picks one of the rank's visits. Lines are equally likely, however often they run."""
        places: dict[Node, list[Visit]] = {}
        for visit in walk_rank(self.program, self.rank):
            if fits(visit):
                places.setdefault(visit.node, []).append(visit)
        if not places:
            raise NoPlaceError
        return self.random.choice(self.random.choice(list(places.values())))

    def when(self, visit: Visit, may_last: bool = False) -> str:
        """Returns a test that holds at this visit. If it `may_last`, it may hold at others too."""
        scope = {name: number for name, number in visit.scope.items() if name != "world"}
        chance = self.random.random() if may_last else 1
        if chance < 0.1:
            return f"rank == {self.rank}"
        if "step" in scope:
            if chance < 0.25:
                return f"rank == {self.rank} and step >= {scope['step']}"
            scope.pop("epoch", None)
        return " and ".join(f"{name} == {number}" for name, number in scope.items())

    def is_settled(self, step: int) -> bool:
        """DDP makes calls of its own in the first two steps, which a walk does not know of."""
        return not self.program.is_pytorch or step >= 2

    def needs_partner(self, line: Node) -> None:
        """A small send that is never received would harm nobody, so every send is made to wait."""
        if isinstance(line, Line) and line.call and line.call.op in ("send", "recv"):
            self.program.sends_wait = True


def _firsts(visits: Iterable[Visit]) -> list[Node]:
    """Returns the first line that allocates or calls, and the first call. Empty without a call."""
    first = None
    for visit in visits:
        if isinstance(visit.node, Line) and visit.node.role in ("alloc", "call"):
            first = first or visit.node
            if visit.node.role == "call":
                return [first, visit.node]
    return []


def missing_call(target: Target) -> list[Node]:
    visit = target.pick(_call)
    visit.replace(If(f"not ({target.when(visit, may_last=True)})", [visit.node]))
    if str(_call(visit)).startswith("dist.recv"):
        target.needs_partner(visit.node)
    return [visit.node]


def extra_call(role: str, target: Target) -> list[Node]:
    def fits(visit: Visit) -> bool:
        if role == "mid-step":
            return _is_work(visit)
        return isinstance(visit.node, Line) and visit.node.role == role

    visit = target.pick(fits)
    choices = [
        call("barrier"),
        call("all_reduce", "stats"),
        call("all_reduce", target.program.ones(1)),
        call("broadcast", "stats", peer="0"),
    ]
    line = target.random.choice(choices)
    visit.insert(If(target.when(visit, may_last=True), [line]), after=True)
    return [line]


def swapped_calls(target: Target) -> list[Node]:
    def fits(visit: Visit) -> bool:
        following = visit.siblings[visit.index + 1 : visit.index + 2]
        calls = [_call(replace(visit, node=node)) for node in [visit.node, *following]]
        return sum(bool(c and not c.group and c.op in WHOLE_TENSOR[:2]) for c in calls) == 2

    visit = target.pick(fits)
    first, second = visit.node, visit.siblings.pop(visit.index + 1)
    assert isinstance(second, Line)
    when = target.when(visit, may_last=True)
    if target.random.random() < 0.5:
        early = replace(second)
        visit.replace(If(when, [early]), first, If(f"not ({when})", [second]))
        return [early, first, second]
    # Here both orders run the same two lines.
    body: list[Node] = [If("turn == 0", [first]), If("turn == 1", [second])]
    visit.replace(Block(f"for turn in (1, 0) if {when} else (0, 1)", body))
    return [first, second]


def _change_argument(
    target: Target, ops: tuple[str, ...], changed: Callable[[Call, str], Call]
) -> list[Node]:
    visit = target.pick(lambda visit: (made := _call(visit)) and made.op in ops)
    line = visit.node
    assert isinstance(line, Line) and line.call
    line.text = str(changed(line.call, target.when(visit, may_last=True)))
    return [line]


def wrong_size(target: Target) -> list[Node]:
    def changed(made: Call, when: str) -> Call:
        tensor = made.tensor
        doubled = f"{target.program.library}.cat([{tensor}, {tensor}])"
        wrong = f"{tensor}[1:]" if made.op in SHARDED else doubled
        return replace(made, tensor=f"{wrong} if {when} else {tensor}")

    return _change_argument(target, WHOLE_TENSOR + SHARDED, changed)


def wrong_dtype(target: Target) -> list[Node]:
    def changed(made: Call, when: str) -> Call:
        # No healthy tensor has one of these types. A wider shard would overrun the full tensor.
        dtype = "half" if made.op in SHARDED else target.random.choice(["half", "double", "int"])
        return replace(made, tensor=f"{made.tensor}.{dtype}() if {when} else {made.tensor}")

    return _change_argument(target, WHOLE_TENSOR + SHARDED, changed)


def wrong_root(target: Target) -> list[Node]:
    root = target.random.randrange(1, target.program.ranks)
    return _change_argument(
        target, ("broadcast",), lambda made, when: replace(made, peer=f"{root} if {when} else 0")
    )


def wrong_reduction(target: Target) -> list[Node]:
    def changed(made: Call, when: str) -> Call:
        wrong = target.random.choice(["MAX", "MIN"])
        return replace(made, reduction=f"dist.ReduceOp.{wrong} if {when} else dist.ReduceOp.SUM")

    return _change_argument(target, ("all_reduce", "reduce_scatter_tensor"), changed)


def _pick_loop(target: Target) -> tuple[Visit, For, range]:
    visit = target.pick(lambda visit: isinstance(visit.node, For) and visit.node.is_elastic)
    assert isinstance(visit.node, For)
    return visit, visit.node, turns(visit.node, visit.scope)


def short_loop(target: Target) -> list[Node]:
    visit, loop, numbers = _pick_loop(target)
    left_out = numbers[max(1, len(numbers) - target.random.choice([1, 1, 2, 4])) :]
    guilty = _firsts(walk_turns(loop, visit.scope, left_out))
    if not guilty or (loop.variable == "step" and not target.is_settled(left_out[0])):
        raise NoPlaceError
    when = f"{target.when(visit)} and {loop.variable} == {left_out[0]}"
    loop.body.insert(0, If(when, [Line("break")]))
    if loop.variable != "step":
        target.needs_partner(guilty[-1])
    return guilty


def long_loop(target: Target) -> list[Node]:
    visit, loop, numbers = _pick_loop(target)
    more = target.random.choice([1, 1, 2])
    guilty = _firsts(walk_turns(loop, visit.scope, range(numbers.stop, numbers.stop + more)))
    if not guilty:
        raise NoPlaceError
    loop.stop += f" + ({more} if {target.when(visit)} else 0)"
    if loop.variable != "step":
        target.needs_partner(guilty[-1])
    return guilty


def _pick_rest_of_batch(target: Target) -> tuple[Visit, list[Node]]:
    """Picks a place in a batch that has a call still to come, and the first lines from there."""

    def rest(visit: Visit) -> list[Node]:
        if visit.siblings is not target.program.batch or not target.is_settled(visit.scope["step"]):
            return []
        if not (_is_work(visit) or isinstance(visit.node, For)):
            return []
        return _firsts(walk(visit.siblings[visit.index :], visit.scope))

    visit = target.pick(rest)
    return visit, rest(visit)


def skipped_batch(target: Target) -> list[Node]:
    visit, guilty = _pick_rest_of_batch(target)
    visit.insert(If(target.when(visit), [target.program.leave_batch()]))
    return guilty


def oom_skip(target: Target) -> list[Node]:
    visit, _ = _pick_rest_of_batch(target)
    program = target.program
    nodes, allocation = try_allocation(program, target.when(visit), [program.leave_batch()])
    visit.insert(*nodes)
    return [allocation]


def _interrupt(target: Target, statements: list[str]) -> tuple[Line, Node]:
    """Runs one of the statements straight after an allocation or a call. Returns both lines."""
    visit = target.pick(_is_work)
    line = Line(target.random.choice(statements))
    visit.insert(If(target.when(visit), [line]), after=True)
    return line, visit.node


def exception(target: Target) -> list[Node]:
    statements = [
        'label = {"text": 1}["label"]',
        "weight = 1 / len([])",
        'assert rows < 0, "the batch is empty"',
        'raise ValueError("pin_memory needs a dense tensor")',
        'raise RuntimeError("timeout while decoding a sample")',
        'raise TypeError("unknown reduction for this loss")',
    ]
    return [_interrupt(target, statements)[0]]


def exception_in_finally(target: Target) -> list[Node]:
    add_finally(target.program)
    return exception(target)


def killed(target: Target) -> list[Node]:
    names = ["SIGKILL", "SIGKILL", "SIGSEGV", "SIGABRT"]
    return list(_interrupt(target, [f"os.kill(os.getpid(), signal.{name})" for name in names]))


def early_exit(target: Target) -> list[Node]:
    return list(_interrupt(target, ["sys.exit(0)", "sys.exit(3)", "os._exit(0)"]))


def stall(target: Target) -> list[Node]:
    statements = [
        "time.sleep(3600)",
        "os.read(os.pipe()[0], 1)",
        'while not os.path.exists("shard.ready"): time.sleep(0.05)',
    ]
    return [_interrupt(target, statements)[0]]


def unused_parameters(target: Target) -> list[Node]:
    if target.program.form != "ddp" or target.program.last_layer is None:
        raise NoPlaceError
    visit = target.pick(
        lambda visit: isinstance(visit.node, Line) and visit.node.text == "loss.backward()"
    )
    siblings, line = target.program.last_layer
    branch = If(f"not ({target.when(visit)})", [line])
    siblings[siblings.index(line)] = branch
    return [branch, line]


NATIVE_KINDS: dict[str, Callable[[Target], list[Node]]] = {
    "missing-call": missing_call,
    "extra-mid-step": partial(extra_call, "mid-step"),
    "extra-step-end": partial(extra_call, "step-end"),
    "extra-epoch-end": partial(extra_call, "epoch-end"),
    "swapped-calls": swapped_calls,
    "wrong-size": wrong_size,
    "wrong-dtype": wrong_dtype,
    "wrong-root": wrong_root,
    "wrong-reduction": wrong_reduction,
    "short-loop": short_loop,
    "long-loop": long_loop,
    "skipped-batch": skipped_batch,
    "oom-skip": oom_skip,
    "exception": exception,
    "exception-finally": exception_in_finally,
    "killed": killed,
    "early-exit": early_exit,
    "stall": stall,
}
KINDS = {"unused-parameters": unused_parameters, **NATIVE_KINDS}
