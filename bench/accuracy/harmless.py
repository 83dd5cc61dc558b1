"""Changes that leave a program healthy. Faulty programs get them too, as noise."""

from collections.abc import Callable
from random import Random

from .source import Block, For, If, Line, Node, Program, alloc, call, plain


def try_allocation(
    program: Program, fails_when: str, handler: list[Node]
) -> tuple[list[Node], Line]:
    """Returns a `try` around an allocation that is too large at times, and that allocation."""
    on_gpu = program.backend == "nccl"
    # On a CPU, only a size beyond the address space is sure to be refused.
    size = f"2**{36 if on_gpu else 50} if {fails_when} else 512"
    line = alloc(f"workspace = {program.library}.empty({size}, device=device)")
    error = f"{program.library}.OutOfMemoryError" if on_gpu else "RuntimeError"
    return [Block("try", [line]), Block(f"except {error}", handler, walked=False)], line


def _as_noise(nodes: list[Node]) -> list[Node]:
    for node in nodes:
        if isinstance(node, Line):
            node.is_noise = True
        else:
            _as_noise(node.body)
    return nodes


def _insert(program: Program, random: Random, nodes: list[Node]) -> None:
    """Puts the nodes before one of the batch's own lines, but never at its start."""
    lines = enumerate(program.batch)
    places = [at for at, node in lines if at and isinstance(node, Line) and not node.is_noise]
    at = random.choice(places)
    program.batch[at:at] = _as_noise(nodes)


def jitter(program: Program, random: Random) -> None:
    pause = f"0.002 * ((rank * {random.randint(1, 9)} + step * {random.randint(1, 9)}) % 5)"
    if random.random() < 0.3:
        when = f"rank == {random.randrange(program.ranks)} and step == 2"
        pause = f"{random.choice([0.1, 0.3, 1.3])} if {when} else 0"
    _insert(program, random, plain(f"time.sleep({pause})"))


def uneven_steps(program: Program, random: Random) -> None:
    count = f"(rank * {random.randint(1, 2)} + step * {random.randint(0, 2)}) % 3"
    mark = "optimizer.step()" if program.is_pytorch else "ranktape.step()"
    body: list[Node] = [alloc(f"replayed = {program.ones(40)}"), Line(mark)]
    program.batch += _as_noise([For("local", count, body)])


def uneven_batches(program: Program, random: Random) -> None:
    rows = f"rows = 4 + (rank * {random.randint(1, 4)} + step * {random.randint(0, 3)}) % 5"
    program.batch[:0] = _as_noise(plain(rows))


def side_process(program: Program, random: Random) -> None:
    owner = f"rank == {random.randrange(program.ranks)}"
    if random.random() < 0.4:
        # This stands for a probe such as `git rev-parse`, which may fail.
        probe = f'subprocess.run(["{random.choice(["true", "false"])}"])'
        _insert(program, random, [If(f"{owner} and step % 4 == 1", plain(probe))])
        return
    start = 'server = subprocess.Popen(["cat"], stdin=subprocess.PIPE)'
    stop = random.choice(["server.terminate()", "server.kill()", "server.stdin.close()"])
    program.setup += _as_noise([If(owner, plain(start))])
    program.ending += _as_noise([If(owner, plain(stop, "server.wait()"))])


def log_reader(program: Program, random: Random) -> None:
    name = random.choice(["train.log", "metrics.jsonl", "losses.csv", "progress"])
    start = plain(
        f'log = open("{name}", "{random.choice("wa")}")',
        f'follow = ["tail", "-f", "-s", "0.05", f"--pid={{os.getpid()}}", "{name}"]',
        "reader = subprocess.Popen(follow, stdout=subprocess.DEVNULL)",
    )
    stop = plain("log.close()", "reader.terminate()", "reader.wait()")
    program.setup += _as_noise([If("rank == 0", start)])
    _insert(program, random, [If("rank == 0", plain("print(step, file=log, flush=True)"))])
    program.ending += _as_noise([If("rank == 0", stop)])


def rank_0_logging(program: Program, random: Random) -> None:
    lines: list[Node] = [alloc("summary = stats.clone()"), alloc("shown = summary.sum()")]
    if random.random() < 0.5:
        lines.append(Line("print(shown.item())"))
    when = random.choice(["", " and step % 2 == 0", " and step % 5 == 3"])
    _insert(program, random, [If(f"rank == 0{when}", lines)])


def retried_oom(program: Program, random: Random) -> None:
    when = (
        f"rank == {random.randrange(program.ranks)} and step == {random.randrange(program.steps)}"
    )
    nodes, _ = try_allocation(program, when, [alloc(f"workspace = {program.ones(256)}")])
    _insert(program, random, nodes)


def agreed_oom_skip(program: Program, random: Random) -> None:
    # The first two steps always run, because DDP rebuilds its buckets in them.
    first = random.randrange(2, program.steps)
    steps = f"{first} <= step < {first + random.choice([1, 1, 3])}"
    when = f"rank == {random.randrange(program.ranks)} and {steps}"
    attempt, _ = try_allocation(program, when, plain("failed = 1"))
    nodes: list[Node] = [
        Line("failed = 0"),
        *attempt,
        alloc(f"vote = {program.library}.tensor([failed], device=device)"),
        call("all_reduce", "vote", reduction="dist.ReduceOp.MAX"),
        If("vote.item()", [program.leave_batch()], known=steps),
    ]
    program.batch[1:1] = _as_noise(nodes)


# They are applied in this order, because the last two need the batch's first line to be its own.
CHANGES: dict[str, Callable[[Program, Random], None]] = {
    "jitter": jitter,
    "uneven-steps": uneven_steps,
    "side-process": side_process,
    "log-reader": log_reader,
    "rank-0-logging": rank_0_logging,
    "retried-oom": retried_oom,
    "agreed-oom-skip": agreed_oom_skip,
    "uneven-batches": uneven_batches,
}


def add_some(program: Program, random: Random) -> None:
    chosen = random.sample(list(CHANGES), random.choice([0, 1, 1, 2, 2, 3]))
    for name, change in CHANGES.items():
        if name in chosen:
            change(program, random)
            program.noise.append(name)
