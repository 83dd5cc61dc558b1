"""Makes a healthy program: a form's batch, in loops with metrics, evaluation and checkpoints."""

from random import Random

from . import native, pytorch
from .source import Block, For, If, Line, Node, Part, Program, alloc, call, plain

# Small jobs are the most frequent, because they cost least.
NATIVE_RANKS = {2: 18, 3: 26, 4: 32, 5: 4, 6: 8, 8: 8, 12: 2, 16: 2}
PYTORCH_RANKS = {2: 3, 3: 4, 4: 3}


def _metrics(program: Program, random: Random) -> list[Node]:
    """Returns up to three small calls that differ from each other, side by side."""
    choices = [
        (f"running = {program.ones(1)}", call("all_reduce", "running")),
        (f"seen = {program.ones(2, 'int64')}", call("all_reduce", "seen")),
        (f"rate = {program.ones(3)}", call("broadcast", "rate", peer="0")),
    ]
    chosen = random.sample(choices, random.randint(1, 3))
    return [*(alloc(text) for text, _ in chosen), *(line for _, line in chosen)]


def _evaluation(program: Program, random: Random, variable: str) -> Part:
    batch = (pytorch if program.is_pytorch else native).evaluate(program)
    after: list[Node] = []
    (batch if random.random() < 0.6 else after).append(call("all_reduce", "score"))
    if random.random() < 0.5:
        after.append(Line("print(score.item())"))
    loop = For("sample", str(random.randint(2, 4)), batch, is_elastic=True)
    return Part("evaluate", variable, [loop, *after])


def _checkpoint(program: Program, random: Random, variable: str) -> Part:
    is_sharded = random.random() < 0.4
    name = random.choice(["latest", f"checkpoint-{{{variable}}}"]) + "-{rank}" * is_sharded
    lines = [
        Line(f'path = f"{name}.pt"'),
        *(pytorch if program.is_pytorch else native).save('path + ".tmp"'),
        Line('os.replace(path + ".tmp", path)'),
    ]
    if not is_sharded:
        lines = [If("rank == 0", lines)]
    if random.random() < 0.7:
        lines.append(call("barrier"))
    return Part("save_checkpoint", variable, lines)


def _loops(program: Program, random: Random) -> None:
    epochs = random.choice([0, 0, 2, 3])
    length = random.randint(3, 6) if epochs else random.randint(5, 14)
    program.steps = length * max(epochs, 1)
    each_step: list[Node] = [Part("train_step", "step", program.batch)]
    each_epoch: list[Node] = []
    for make in _evaluation, _checkpoint:
        if random.random() < 0.5:
            continue
        if epochs and random.random() < 0.7:
            each_epoch.append(make(program, random, "epoch"))
        else:
            period = random.randint(2, 5)
            part = make(program, random, "step")
            each_step.append(If(f"step % {period} == {period - 1}", [part]))
    steps = For("step", str(length), [*each_step, Line("", "step-end")], is_elastic=True)
    program.training = [steps]
    if epochs:
        steps.start, steps.stop = f"epoch * {length}", f"(epoch + 1) * {length}"
        program.training = [For("epoch", str(epochs), [steps, *each_epoch, Line("", "epoch-end")])]


def add_finally(program: Program) -> None:
    """Makes every rank wait for the others, however its training ends."""
    program.training = [Block("try", program.training), Block("finally", [call("barrier")])]


def make(random: Random, is_pytorch: bool) -> Program:
    dialect = pytorch if is_pytorch else native
    sizes = PYTORCH_RANKS if is_pytorch else NATIVE_RANKS
    program = Program(
        is_pytorch,
        ranks=random.choices(list(sizes), list(sizes.values()))[0],
        backend=random.choice(["nccl", "gloo"]) if is_pytorch else "nccl",
        form=random.choice(["ddp", *dialect.FORMS]),
        layout=random.choice(["flat", "main", "helpers"]),
        is_patient=not is_pytorch and random.random() < 0.3,
    )
    program.head = plain("import os, signal, subprocess, sys, time")
    dialect.begin(program, random)
    program.head += plain(
        'rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])',
        f"rows = {random.choice([4, 8, 16])}",
    )
    program.batch = dialect.FORMS[program.form](program, random)
    program.setup.append(alloc(f"stats = {program.ones(random.choice([1, 4, 6]))}"))
    pieces = [dialect.finish_step()]
    if random.random() < 0.6:
        pieces.append(_metrics(program, random))
    random.shuffle(pieces)
    program.batch += [node for piece in pieces for node in piece]
    # Without this, the host may run many steps ahead of the GPU.
    if random.random() < 0.7:
        program.batch.append(Line("last_loss = loss.item()"))
    _loops(program, random)
    # Every program ends with a call of all ranks, so a rank that stops is always waited for.
    if random.random() < 0.7:
        program.ending = [call("barrier")]
    else:
        program.ending = [call("all_reduce", "stats"), Line("print(stats.sum().item())")]
    program.ending += plain("dist.destroy_process_group()")
    return program
