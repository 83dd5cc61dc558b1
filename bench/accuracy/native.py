"""The forms of a native program. Each adds its set-up, and returns the lines of one batch."""

from collections.abc import Callable
from random import Random

from .source import For, If, Line, Node, Program, alloc, call, plain

LOAD = "batch = gpu.ones(rows * 16, device=device)"


def begin(program: Program, random: Random) -> None:
    program.head += plain("import ranktape", "import tinygpu as gpu", "from tinygpu import dist")
    program.setup += plain(f"device = gpu.start(pooled={random.random() < 0.7})")


def _width(random: Random) -> int:
    return random.choice([32, 48, 64, 96, 128, 256, 512, 1024])


def _parameters(program: Program, random: Random, count: int, name: str = "weights") -> None:
    """The layers are all of one size, as in a transformer, or each has its own."""
    sizes = [_width(random) for _ in range(count)]
    if random.random() < 0.4:
        sizes = sizes[:1] * count
    tensor = program.ones("size", random.choice(["", "", "bfloat16"]))
    program.setup.append(alloc(f"{name} = [{tensor} for size in {sizes}]"))


def _layers(random: Random, count: int, lines: Callable[[str], list[Node]]) -> list[Node]:
    """Repeats the lines for each layer, in a loop or written out."""
    if random.random() < 0.6:
        return [For("layer", str(count), lines("layer"))]
    return [node for layer in range(count) for node in lines(str(layer))]


def _subgroups(program: Program, random: Random) -> int:
    """Lays the ranks out as a grid where it can, and returns the size of the group `inner`."""
    sizes = [size for size in range(2, program.ranks) if program.ranks % size == 0]
    if not sizes or random.random() < 0.2:
        return program.ranks
    size = random.choice(sizes)
    program.setup += plain(
        f"inner = dist.split(rank // {size})", f"outer = dist.split(rank % {size})"
    )
    return size


def _forward(random: Random) -> list[Node]:
    lines: list[Node] = [alloc(f"hidden = gpu.linear(batch, rows * {_width(random)})")]
    lines += [alloc("hidden = hidden.relu()") for _ in range(random.randint(0, 2))]
    return [*lines, alloc("loss = hidden.sum()")]


def ddp(program: Program, random: Random) -> list[Node]:
    buckets = random.randint(1, 4)
    _parameters(program, random, buckets)
    program.setup.append(
        For("layer", str(buckets), [call("broadcast", "weights[layer]", peer="0")])
    )
    local: list[Node] = [alloc(LOAD), *_forward(random)]
    if random.random() < 0.4:
        local = [For("micro", str(random.randint(2, 3)), [*local, alloc("total = loss.clone()")])]
    elif random.random() < 0.4:
        program.setup.append(alloc(f"buffers = {program.ones(_width(random))}"))
        local.insert(1, call("broadcast", "buffers", peer="0"))

    def reduce(layer: str) -> list[Node]:
        return [alloc(f"bucket = weights[{layer}].clone()"), call("all_reduce", "bucket")]

    return local + _layers(random, buckets, reduce)


def fsdp(program: Program, random: Random) -> list[Node]:
    layers = random.randint(2, 4)
    size = _subgroups(program, random) if random.random() < 0.4 else program.ranks
    group = "inner" if size < program.ranks else ""
    _parameters(program, random, layers, "shards")

    def gather(layer: str) -> list[Node]:
        return [
            alloc(f"full = shards[{layer}].repeat({size})"),
            call("all_gather_into_tensor", f"shards[{layer}]", "full", group=group),
        ]

    def forward(layer: str) -> list[Node]:
        return [*gather(layer), alloc("hidden = gpu.linear(full, rows * 32)")]

    def backward(layer: str) -> list[Node]:
        layer = f"{layers - 1} - layer" if layer == "layer" else str(layers - 1 - int(layer))
        lines = [
            *gather(layer),
            alloc("gradient = full.clone()"),
            alloc(f"piece = shards[{layer}].clone()"),
            call("reduce_scatter_tensor", "piece", "gradient", group=group),
        ]
        return [*lines, call("all_reduce", "piece", group="outer")] if group else lines

    return [
        alloc(LOAD),
        *_layers(random, layers, forward),
        alloc("loss = hidden.sum()"),
        *_layers(random, layers, backward),
    ]


def pipeline(program: Program, random: Random) -> list[Node]:
    stages = _subgroups(program, random) if random.random() < 0.5 else program.ranks
    has_previous, has_next = f"rank % {stages} > 0", f"rank % {stages} < {stages - 1}"
    width, micro_batches = _width(random), str(random.randint(1, 4))
    program.sends_wait = random.random() < 0.5
    _parameters(program, random, 1)
    forward: list[Node] = [
        alloc(f"inputs = {program.ones(width)}"),
        If(has_previous, [call("recv", "inputs", peer="rank - 1")]),
        alloc(f"hidden = gpu.linear(inputs, {width})"),
        If(has_next, [call("send", "hidden", peer="rank + 1")]),
    ]
    backward: list[Node] = [
        alloc("upstream = hidden.clone()"),
        If(has_next, [call("recv", "upstream", peer="rank + 1")]),
        alloc(f"gradient = gpu.linear(upstream, {width})"),
        If(has_previous, [call("send", "gradient", peer="rank - 1")]),
    ]
    phases = [forward, backward] if random.random() < 0.6 else [forward + backward]
    lines: list[Node] = [alloc(LOAD)]
    lines += [For("micro", micro_batches, phase, is_elastic=True) for phase in phases]
    if stages < program.ranks:
        lines += [alloc("bucket = weights[0].clone()"), call("all_reduce", "bucket", group="outer")]
    return [*lines, alloc("loss = hidden.sum()")]


def experts(program: Program, random: Random) -> list[Node]:
    size, width = _subgroups(program, random), _width(random)
    group, replicas = ("inner", "outer") if size < program.ranks else ("", "")
    _parameters(program, random, 2)

    def layer(_: str) -> list[Node]:
        return [
            alloc(f"tokens = gpu.linear(batch, {width * size})"),
            alloc("arrived = tokens.clone()"),
            call("all_to_all_single", "tokens", "arrived", group=group),
            alloc("hidden = arrived.relu()"),
            call("all_to_all_single", "hidden", "tokens", group=group),
        ]

    lines = [alloc(LOAD), *_layers(random, random.randint(1, 2), layer)]
    lines += [alloc("loss = tokens.sum()"), alloc("router = weights[0].clone()")]
    lines.append(call("all_reduce", "router"))
    if replicas:
        lines += [alloc("own = weights[1].clone()"), call("all_reduce", "own", group=replicas)]
    return lines


def tensor_parallel(program: Program, random: Random) -> list[Node]:
    is_grid, width = _subgroups(program, random) < program.ranks, _width(random)
    _parameters(program, random, 1)

    def layer(_: str) -> list[Node]:
        return [
            alloc(f"hidden = gpu.linear(batch, {width})"),
            call("all_reduce", "hidden", group="inner" if is_grid else ""),
            alloc("hidden = hidden.relu()"),
        ]

    lines = [alloc(LOAD), *_layers(random, random.randint(2, 3), layer)]
    lines += [alloc("loss = hidden.sum()"), alloc("bucket = weights[0].clone()")]
    return [*lines, call("all_reduce", "bucket", group="outer")] if is_grid else lines


def local_sgd(program: Program, random: Random) -> list[Node]:
    _parameters(program, random, 1)
    period = random.randint(2, 3)
    average: list[Node] = [alloc("mean = weights[0].clone()"), call("all_reduce", "mean")]
    return [alloc(LOAD), *_forward(random), If(f"step % {period} == {period - 1}", average)]


def finish_step() -> list[Node]:
    return [Line("ranktape.step()")]


def evaluate(program: Program) -> list[Node]:
    return [alloc(f"held_out = {program.ones(64)}"), alloc("score = held_out.sum()")]


def save(path: str) -> list[Node]:
    return [Line(f"gpu.save(stats, {path})")]


FORMS = {
    "ddp": ddp,
    "fsdp": fsdp,
    "pipeline": pipeline,
    "experts": experts,
    "tensor-parallel": tensor_parallel,
    "local-sgd": local_sgd,
}
