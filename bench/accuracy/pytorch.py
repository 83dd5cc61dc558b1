"""The forms of a PyTorch program. Each adds its set-up, and returns the lines of one batch."""

from random import Random

from .source import Block, For, If, Line, Node, Program, alloc, call, plain

LOAD = "batch = torch.randn(rows, width, device=device)"
OPTIMIZER = "optimizer = torch.optim.{}(model.parameters(), lr=0.001)"


def begin(program: Program, random: Random) -> None:
    program.head += plain(
        "import torch",
        "import torch.distributed as dist",
        "from torch import nn",
        f"width = {random.choice([8, 16, 32])}",
    )
    if program.backend == "nccl":
        program.setup += plain('device = torch.device("cuda", rank)', "torch.cuda.set_device(rank)")
    else:
        program.setup += plain('device = torch.device("cpu")')
    program.setup += plain(f'dist.init_process_group("{program.backend}")')


def _network(program: Program, random: Random, has_buffers: bool = False) -> None:
    layers = ["nn.Linear(width, width)"] * random.randint(1, 3)
    layers += ["nn.BatchNorm1d(width)"] * has_buffers
    last = alloc("hidden = hidden + self.head(hidden)")
    forward: list[Node] = [alloc("hidden = self.body(inputs).relu()"), last, Line("return hidden")]
    fields = plain(
        "super().__init__()",
        f"self.body = nn.Sequential({', '.join(layers)})",
        "self.head = nn.Linear(width, width)",
    )
    methods: list[Node] = [
        Block("def __init__(self)", fields),
        Block("def forward(self, inputs, step=-1)", forward),
    ]
    program.head.append(Block("class Network(nn.Module)", methods))
    program.setup.append(alloc("network = model = Network().to(device)"))
    program.last_layer = forward, last


def _optimizer(program: Program, random: Random) -> None:
    program.setup += plain(OPTIMIZER.format(random.choice(["SGD", "AdamW"])))


def ddp(program: Program, random: Random) -> list[Node]:
    variant = random.choice(["plain", "buffers", "accumulation"])
    _network(program, random, variant == "buffers")
    buckets = random.choice(["", ", bucket_cap_mb=0.0005"])
    program.setup += plain(f"model = nn.parallel.DistributedDataParallel(network{buckets})")
    _optimizer(program, random)
    lines: list[Node] = [alloc(LOAD)]
    if variant == "accumulation":
        local: list[Node] = [alloc("model(batch).square().mean().backward()")]
        lines.append(Block("with model.no_sync()", local))
    return [
        *lines,
        # The forward pass broadcasts the buffers.
        Line("hidden = model(batch, step)", "call" if variant == "buffers" else "alloc"),
        alloc("loss = hidden.square().mean()"),
        Line("loss.backward()", "call"),
    ]


def fsdp(program: Program, random: Random) -> list[Node]:
    program.head += plain("from torch.distributed.fsdp import fully_shard")
    _network(program, random)
    program.setup += [
        Line("mesh = dist.init_device_mesh(device.type, (world,))"),
        Block("for block in [*model.body, model]", plain("fully_shard(block, mesh=mesh)")),
    ]
    _optimizer(program, random)
    return [
        alloc(LOAD),
        Line("hidden = model(batch, step)", "call"),
        alloc("loss = hidden.square().mean()"),
        Line("loss.backward()", "call"),
    ]


def pipeline(program: Program, random: Random) -> list[Node]:
    program.setup.append(alloc("model = nn.Linear(width, width).to(device)"))
    _optimizer(program, random)
    program.sends_wait = random.random() < 0.5
    micro_batch: list[Node] = [
        alloc("inputs = torch.randn(4, width, device=device)"),
        If("rank > 0", [call("recv", "inputs", peer="rank - 1")]),
        alloc("hidden = model(inputs.requires_grad_())"),
        If("rank < world - 1", [call("send", "hidden.detach()", peer="rank + 1")]),
        alloc("upstream = torch.ones_like(hidden)"),
        If("rank < world - 1", [call("recv", "upstream", peer="rank + 1")]),
        alloc("hidden.backward(upstream)"),
        If("rank > 0", [call("send", "inputs.grad", peer="rank - 1")]),
    ]
    loop = For("micro", str(random.randint(1, 3)), micro_batch, is_elastic=True)
    return [alloc(LOAD), loop, alloc("loss = hidden.square().mean()")]


def experts(program: Program, random: Random) -> list[Node]:
    program.setup.append(alloc("model = nn.Linear(width, width).to(device)"))
    _optimizer(program, random)
    group = "inner" if program.ranks == 4 and random.random() < 0.6 else ""
    if group:
        program.setup += plain("inner, _ = dist.new_subgroups(2)")
    return [
        alloc(LOAD),
        alloc("tokens = batch[:2].repeat(world, 1)"),
        alloc("arrived = torch.empty_like(tokens)"),
        call("all_to_all_single", "tokens", "arrived", group=group),
        alloc("hidden = model(arrived)"),
        call("all_to_all_single", "hidden.detach()", "tokens", group=group),
        alloc("loss = (hidden - tokens).square().mean()"),
        alloc("loss.backward()"),
        call("all_reduce", "model.bias.grad"),
    ]


def finish_step() -> list[Node]:
    return plain("optimizer.step()", "optimizer.zero_grad()")


def evaluate(program: Program) -> list[Node]:
    # DDP's own forward pass would broadcast the buffers, so the network is run without it.
    model = "network" if program.form == "ddp" else "model"
    text = f"score = {model}(held_out).sum().reshape(1)"
    score = Line(text, "call" if program.form == "fsdp" else "alloc")
    load = alloc("held_out = torch.randn(4, width, device=device)")
    return [load, Block("with torch.no_grad()", [score])]


def save(path: str) -> list[Node]:
    return [Line(f'torch.save({{"stats": stats}}, {path})')]


FORMS = {"ddp": ddp, "fsdp": fsdp, "pipeline": pipeline, "experts": experts}
