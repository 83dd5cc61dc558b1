"""The stacks of native code: right where they can be known, and absent where they cannot."""

import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any

import program
import pytest
from program import ROOT, records, run, show

SOURCE = ROOT / "tests/recorder/jobs/sites.cc"
LINES = {
    f"{SOURCE}:{number}": line.rpartition("  // ")[2]
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
    if ";  " in line and "  // " in line
}
LIBRARY = """
#line 7 "/source/NAME.c"
void ranktape_step(void); void Run(void) { ranktape_step(); }
"""


def build(output: Path, *options: object, compiler: str = "c++") -> Path:
    command = [compiler, "-I", SOURCE.parents[3], "-pthread", "-fPIC", *options, "-o", output]
    subprocess.run([*map(str, command), "-Wl,--build-id"], check=True)
    return output


def build_library(folder: Path, name: str) -> Path:
    (folder / f"{name}.c").write_text(LIBRARY.replace("NAME", name))
    return build(folder / f"{name}.so", "-g", "-shared", folder / f"{name}.c", compiler="cc")


@pytest.fixture(scope="module")
def job(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build(tmp_path_factory.mktemp("sites") / "job", "-g", "-O2", SOURCE)


def record(tape: Path, *command: object, **options: Any) -> list[list[str]]:
    """The places of each step's frames, innermost first."""
    result = run("record", "-o", tape, "--", *command, **options)
    assert result.returncode == 0, result
    stacks = ("\n".join(step["stack"]).splitlines() for step in steps(tape))
    return [[frame.partition("\t")[0] for frame in stack] for stack in stacks]


def steps(tape: Path) -> list[dict[str, Any]]:
    return sorted(records(tape, "step"), key=lambda step: step["time"])


def marks(stack: list[str]) -> list[str]:
    return [LINES[place] for place in stack if place in LINES]


@pytest.mark.parametrize("how", ["c++ -O0", "c++ -O2 -no-pie -gz", "clang++ -O2"])
def test_each_path_has_its_own_stack(tmp_path: Path, how: str) -> None:
    compiler, *options = how.split()
    if shutil.which(compiler) is None:
        pytest.skip(f"no {compiler}")
    stacks = record(
        tmp_path / "tape", build(tmp_path / "job", "-g", *options, SOURCE, compiler=compiler)
    )
    paths = [
        ["inner", "outer", "inlined"],
        ["wrapper", "first"],
        ["wrapper", "second"],
        ["wrapper", "middle", "third"],
        ["wrapper", "middle", "fourth"],
        ["inner", "lambda"],
    ]
    assert [marks(stack) for stack in stacks] == [
        *paths * 2,
        ["wrapper", "thread"],
        ["wrapper", "handler"],
        *[["wrapper", "both sides"]] * 2,
        *[["wrapper", "with room", "many"]] * 5000,
        ["wrapper", "middle", "last"],
    ]
    assert all(stack[0] in LINES for stack in stacks)
    first = "\n".join(steps(tmp_path / "tape")[0]["stack"]).splitlines()
    assert [frame.partition("\t")[2] for frame in first[:4]] == ["Inner", "Outer", "Paths", "main"]


def test_a_library_loaded_in_anothers_place(tmp_path: Path, job: Path) -> None:
    (tmp_path / "lib").mkdir()
    for name in "ab":
        build_library(tmp_path / "lib", name)
    # The names are relative to a folder that the supervisor is not in.
    script = f"cd lib && exec {job} ./a.so ./b.so ./a.so"
    stacks = record(tmp_path / "tape", "sh", "-c", script, cwd=tmp_path)
    addresses = [free["object"] for free in records(tmp_path / "tape", "free")]
    assert addresses[0] == addresses[1], "the second library must lie where the first did"
    assert [stack[0] for stack in stacks] == [f"/source/{name}.c:7" for name in "aba"]
    assert [marks(stack) for stack in stacks] == [["library"]] * 3


def test_a_stripped_library_gives_way_to_its_caller(
    tmp_path: Path, job: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    stripped, linked, stale = (build_library(tmp_path, name) for name in "abc")
    for library in linked, stale:
        debug = library.with_suffix(".debug")
        subprocess.run(["objcopy", "--only-keep-debug", library, debug], check=True)
        subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug}", library], check=True)
    subprocess.run(["objcopy", "-S", stripped], check=True)
    shutil.copy(linked.with_suffix(".debug"), stale.with_suffix(".debug"))

    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        monkeypatch.setitem(program.ENVIRONMENT, "DEBUGINFOD_URLS", url)
        stacks = record(tmp_path / "tape", job, stripped, linked, stale)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert stacks[0][0].startswith(f"<native>{stripped}+0x")
    assert stacks[1][0] == "/source/b.c:7"
    assert stacks[2][0].startswith(f"<native>{stale}+0x")
    (caller,) = (place for place, mark in LINES.items() if mark == "library")
    assert marks(stacks[0]) == ["library"]
    assert f"site={Path(caller).name}\n" in show(tmp_path / "tape")


def test_a_stripped_program_has_addresses(tmp_path: Path, job: Path) -> None:
    subprocess.run(["objcopy", "-S", job, tmp_path / "job"], check=True)
    stacks = record(tmp_path / "tape", tmp_path / "job", build_library(tmp_path, "a"))
    assert stacks[0][0] == "/source/a.c:7"
    assert stacks[0][1].startswith(f"<native>{tmp_path}/job+0x")


def test_a_rebuilt_library_is_not_believed(tmp_path: Path, job: Path) -> None:
    old, new = (build_library(tmp_path, name) for name in "ab")
    # Once the old one is loaded, the new one takes its name.
    (tmp_path / "swap.c").write_text(
        "#include <stdio.h>\n"
        f'__attribute__((constructor)) static void Swap(void) {{ rename("{new}", "{old}"); }}\n'
    )
    swap = tmp_path / "swap.c"
    build(old, "-g", "-shared", tmp_path / "a.c", swap, compiler="cc")
    stacks = record(tmp_path / "tape", job, old, old)
    assert not new.exists()
    assert stacks[0][0].startswith(f"<native>{old}+0x")
    assert stacks[1][0] == "/source/b.c:7"
