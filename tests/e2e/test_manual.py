"""Runs the commands of the manual's reference pages, checks their output, and follows its links.

The native trainer stands in for the reader's job, and one task for a launcher's many. The tutorial
and the tests of hosts have the real ones.
"""

import re
import shutil

import pytest
from manual import blocks, commands, lines_not_printed, shell, transcripts
from program import ROOT, TRAINER, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The README and the tutorial show a PyTorch job, which test_pytorch_tutorial.py runs.
WITH_OUTPUT = [page for page in PAGES[1:] if page.stem != "tutorial" and transcripts(page)]
EXAMPLES = [
    pytest.param(command, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, command in enumerate(commands(page))
    if page.stem != "tutorial" and command not in dict(transcripts(page))
]
HEALTHY = "ranks 512\nrank 0-511:\n  repeat 20:\n    all_reduce f32[8] site=a.py:1\n    step\n"


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """A folder with all that the examples name."""
    folder = tmp_path_factory.mktemp("reader")
    (folder / "bin").mkdir()
    job = f'exec "{TRAINER}" "${{RANKTAPE_SCRATCH:-out}}" --ranks 2 --fixed'
    launcher = 'while [ "$1" != ranktape ]; do shift; done; exec "$@"'
    programs = dict.fromkeys(["torchrun", "python", "pytest"], job)
    for name, text in {**programs, "srun": launcher, "mpirun": launcher}.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / "bin" / name).chmod(0o755)
    shutil.copy(folder / "bin/python", folder / "train")
    fault = ["--fault", "oom rank=1 step=3 min=4MiB"]
    run("record", "-o", "run", "--sim-gpus", 4, *fault, "--", TRAINER, "out", cwd=folder)
    (folder / "healthy").write_text(HEALTHY)
    log = "".join(
        f"host:{rank + 1}:1 [{rank}] NCCL INFO {line}\n"
        for rank in range(4)
        for line in [
            f"comm 0x1 rank {rank} nranks 4 cudaDev {rank} busId 1 commId 0x9 - Init COMPLETE",
            *6
            * [
                "AllReduce: opCount 0 sendbuff 0x2 recvbuff 0x2 count 8 datatype 7 op 0 root 0 "
                "comm 0x1 [nranks=4] stream 0x3"
            ],
        ]
    )
    for name in "dumps/nccl.log", "traces/nccl.log", "slurm-1234.out":
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(log)
    return folder


@pytest.mark.parametrize("command", EXAMPLES)
def test_an_example_is_understood(reader, tmp_path, command):
    folder = shutil.copytree(reader, tmp_path / "reader")
    if " record " in command:
        shutil.rmtree(folder / "run")
    # A live search would run the job many times.
    command = re.sub(r"(explore|crash-test) (?=--sim-gpus)", r"\1 --budget 1 ", command)
    status, output = shell(command, folder, folder / "bin")
    assert status in (0, 1, 3, 124), output
    assert re.search(r"wrote|signature|finding|SAME|DIFFERENT|passed", output) or not status, output


@pytest.mark.parametrize("page", WITH_OUTPUT, ids=lambda page: page.stem)
def test_a_page_shows_what_its_commands_print(page, tmp_path):
    for name in "scenarios/demo", "scenarios/tapes", "tests/fixtures":
        shutil.copytree(ROOT / name, tmp_path / name)
    for text in blocks(page, "tape"):
        (tmp_path / "job.tape").write_text(text)
    for command, shown in transcripts(page):
        status, output = shell(command, tmp_path)
        assert status in (0, 1), (command, output)
        # The pages' commands were run in /tmp/job.
        output = output.replace(str(tmp_path), "/tmp/job")
        assert lines_not_printed(shown, output) == [], (command, output)


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize(
    "page",
    sorted({*PAGES, *ROOT.glob("*.md"), *ROOT.glob("scenarios/*/README.md")}),
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_named_scripts_and_tests_exist(page):
    text = re.sub(r"`[^`]*` in [\w-]+/[\w-]+", "", prose(page))  # Paths in other repositories.
    named = re.findall(r"`((?:bench|scenarios|scripts|simulator|tests)/[\w./-]*)[` ]", text)
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}
