"""What the recorder notes of files: each route through libc, failures, floods and --files."""

import errno
import sys
import textwrap
from collections import Counter
from types import SimpleNamespace

import pytest
from program import BUILD, brief, flags, records, run, verdict

MODES = ["read", "write", "append", "update"]


def record(folder, job, *options):
    """Returns each use of a file under `folder`, from its open on, and all the records."""
    command = [sys.executable, "-c", textwrap.dedent(job)] if isinstance(job, str) else job
    result = run("record", "-o", "tape", *options, "--", *command, cwd=folder)
    assert result.returncode == 0, result
    found = records(folder / "tape")
    uses, handles = [], {}
    for entry in found:
        for key in ["text", "number"]:
            if isinstance(entry[key], str):
                entry[key] = entry[key].removeprefix(f"{folder}/")
        if entry["kind"] == "open":
            use = SimpleNamespace(path=entry["text"], mode=MODES[entry["peer"]], bytes=0)
            use.error, use.events, use.open = entry["result"], [], entry
            handles[entry["pid"], entry["number"]] = use
            uses.append(use)
        elif entry["kind"] in ["read", "write", "fsync", "close"]:
            use = handles[entry["pid"], entry["number"]]
            use.bytes += entry["amount"]
            use.error = use.error or entry["result"]
            use.events.append(entry)
    return [use for use in uses if not use.path.startswith("/")], found


def summary(uses):
    return [(use.path, use.mode, use.bytes) for use in uses]


def changes(found):
    return [
        (entry["kind"], entry["text"], entry["number"] or None, entry["result"], *entry["flags"])
        for entry in found
        if entry["kind"] in ["rename", "link", "remove"]
    ]


def test_routes_of_c_and_cpp(tmp_path):
    job = BUILD / "tests/recorder/stdio_job"
    for name in ["__open_2", "__read_chk", "__pread_chk", "__fread_chk", "__fread_unlocked_chk"]:
        assert name.encode() in job.read_bytes()
    uses, found = record(tmp_path, [job])
    temporary = uses[4].path
    assert summary(uses) == [
        ("fwrite", "write", 103),
        ("freopen", "write", 100),
        ("fwrite", "read", 103),
        ("ofstream", "write", 100004),
        (temporary, "write", 100),
        ("freopen", "read", 90),
        ("draft", "write", 0),
    ]
    assert all(use.events[-1]["kind"] == "close" for use in uses)
    assert changes(found) == [
        ("rename", temporary, "seen", 0),
        ("remove", "seen", None, 0),
        ("rename", "draft", "unseen", 0),
    ]


def test_routes_of_python(tmp_path):
    job = """
        import mmap, os, shutil, socket
        def append(name): return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        def reading(name): return os.open(name, os.O_RDONLY)

        fd = append("a")
        os.write(fd, b"1"); os.writev(fd, [b"2", b"3"]); os.pwrite(fd, b"4", 3)
        os.pwritev(fd, [b"5"], 4); os.fdatasync(fd); os.close(fd)
        shutil.copyfile("a", "shutil")
        source, fd = reading("a"), os.open("spliced", os.O_WRONLY | os.O_CREAT)
        out, into = os.pipe()
        os.splice(source, into, 2); os.splice(out, fd, 2); os.close(fd); os.close(source)
        source, fd = reading("a"), os.open("range", os.O_WRONLY | os.O_CREAT)
        os.copy_file_range(source, fd, 4); os.close(fd); os.close(source)

        first = append("dup"); second = os.dup(first); os.close(first)
        os.write(second, b"1"); os.dup2(second, 99, inheritable=False); os.write(99, b"2")
        os.close(second); os.write(99, b"3"); os.close(99)
        fd = append("closerange"); os.closerange(fd, fd + 1)
        pair = socket.socketpair(); assert pair[0].fileno() == fd; os.write(fd, b"no file")

        with open("map", "w+b") as file:
            file.truncate(5000)
            with mmap.mmap(file.fileno(), 0) as view: view[:1] = b"x"
        with open("map", "rb") as file: mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ).close()
        os.truncate("map", 10)
        os.mkdir("sub"); os.chdir("sub"); open("../up", "w").close()
    """
    uses, _ = record(tmp_path, job)
    assert summary(uses) == [
        ("a", "append", 5),
        ("a", "read", 5),
        ("shutil", "write", 5),
        ("a", "read", 2),
        ("spliced", "update", 2),
        ("a", "read", 4),
        ("range", "update", 4),
        ("dup", "append", 3),
        ("closerange", "append", 0),
        ("map", "write", 5000),
        ("map", "read", 5000),
        ("map", "update", 0),
        ("up", "write", 0),
    ]
    assert [event["kind"] for event in uses[0].events[-2:]] == ["fsync", "close"]
    assert uses[10].events[0]["flags"] == ["mapped"]
    for use in uses:
        assert [event["kind"] for event in use.events].index("close") == len(use.events) - 1
        assert any(frame.startswith("<string>:") for frame in use.open["stack"])


def test_links_renames_and_removals(tmp_path):
    job = """
        import contextlib, os
        os.mkdir("out"); folder = os.open("out", os.O_DIRECTORY)
        open("out/step1", "w").close()
        os.symlink("step1", "out/best"); os.link("out/step1", "hard")
        os.symlink("step1", "next", dir_fd=folder)
        os.replace("next", "best", src_dir_fd=folder, dst_dir_fd=folder)
        os.link("step1", "copy", src_dir_fd=folder)
        open("out/best").close()
        os.unlink("best", dir_fd=folder); os.remove("out/step1")
        for call, *names in [
            (os.link, "hard", "copy"), (os.rename, "gone", "x"), (os.remove, "gone"),
            (open, "out/best"), (open, "never"), (open, "lost.pt"), (os.rmdir, "out"),
        ]:
            with contextlib.suppress(OSError): call(*names)
    """
    uses, found = record(tmp_path, job)
    assert changes(found) == [
        ("link", "out/step1", "out/best", 0, "symbolic"),
        ("link", "out/step1", "hard", 0),
        ("link", "out/step1", "out/next", 0, "symbolic"),
        ("rename", "out/next", "out/best", 0),
        ("link", "out/step1", "copy", 0),
        ("remove", "out/best", None, 0),
        ("remove", "out/step1", None, 0),
        ("link", "hard", "copy", errno.EEXIST),
        ("rename", "gone", "x", errno.ENOENT),
        ("remove", "gone", None, errno.ENOENT),
        ("remove", "out", None, 0),
    ]
    reads = [(use.path, use.error) for use in uses if use.mode == "read"]
    assert reads == [("out/best", 0), ("out/best", errno.ENOENT), ("lost.pt", errno.ENOENT)]
    assert uses[1].open["object"] == uses[0].open["object"]


def test_a_full_file_fails_even_if_it_was_inherited(tmp_path):
    job = """if True:
        import contextlib, os, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 30, 1 << 30))
        own = os.open("own", os.O_WRONLY | os.O_CREAT)
        for fd in [own] * 10000 + [1]:
            with contextlib.suppress(OSError): os.pwrite(fd, b"x", 1 << 30)
    """
    uses, _ = record(tmp_path, ["sh", "-c", '"$@" > inherited', "sh", sys.executable, "-c", job])
    failed = {use.path: use for use in uses if use.error == errno.EFBIG}
    assert set(failed) == {"own", "inherited"}
    assert len(failed["own"].events) < 30


def test_data_sets_and_logs_do_not_flood_the_tape(tmp_path):
    for name in ["data", "checkpoint-5"]:
        (tmp_path / name).mkdir()
    for name in ["data/image.jpg", "checkpoint-5/state.json", "resume.pt"]:
        (tmp_path / name).write_text("x")
    for number in range(50):
        (tmp_path / f"data/{number}.pt").write_text("x")
    job = """
        import os
        def load(name):
            with open(name, "rb", 0) as file: file.read()
        for n in range(20000):
            load("data/image.jpg")
            load(f"data/{n % 50}.pt")
            with open("reopened.log", "ab", 0) as log: log.write(b"x")
        with open("long.log", "wb", 0) as log:
            for n in range(1000000): log.write(b"x")
        with open("synced.log", "wb", 0) as log:
            for n in range(100): log.write(b"x"); os.fdatasync(log)
        load("resume.pt"); load("checkpoint-5/state.json")
        with open("new.pt", "w") as file: file.write("x")
    """
    uses, found = record(tmp_path, job)
    counts = Counter(use.path for use in uses)
    assert counts["data/image.jpg"] == 0
    assert 256 <= counts["reopened.log"] < 500
    assert len(found) < 3000
    assert summary(uses[-5:]) == [
        ("long.log", "write", 1000000),
        ("synced.log", "write", 100),
        ("resume.pt", "read", 1),
        ("checkpoint-5/state.json", "read", 1),
        ("new.pt", "write", 1),
    ]
    synced = [event["kind"] for event in uses[-4].events]
    assert len(synced) < 40
    assert synced[-3:] == ["write", "fsync", "close"]
    (notice,) = (entry for entry in found if entry["kind"] == "notice")
    assert "--files" in notice["text"]
    assert brief(verdict("explain", tmp_path / "tape")) == ("ok", "none", [])


NAMES = ["run/a.pt", "run/out/b.pt", "run/out/deep/c.bin", "run/lib/out/d.bin", "shared/e.bin"]


@pytest.mark.parametrize(
    ("globs", "expected"),
    [
        (["*.bin"], "cde"),
        (["b.pt", "a.*"], "ab"),
        (["out/*"], "bc"),
        (["./out/"], "bc"),
        (["out"], "bc"),
        (["*/out/*"], "bcd"),
        (["out/**/*.pt"], "b"),
        (["../shared/*"], "e"),
        (["."], "abcd"),
        (["/*/shared"], "e"),
    ],
)
def test_files_chooses_what_is_recorded(tmp_path, globs, expected):
    # The folder's own name is not a pattern.
    top = tmp_path / "[x]"
    paths = [top / name for name in NAMES]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")
    script = 'cd /usr; cat "$@"; for path; do echo y >> "$path"; rm "$path"; done'
    options = [word for glob in globs for word in ["--files", glob]]
    _, found = record(top / "run", ["sh", "-c", script, "sh", *paths], *options)
    seen = Counter(entry["text"].rpartition("/")[2][0] for entry in found if is_path(entry))
    assert seen == dict.fromkeys(expected, 3)


def is_path(entry):
    return entry["kind"] in ["open", "remove"]


def test_files_records_every_read_and_a_rename_onto_its_file(tmp_path):
    job = """
        import os
        with open("draft", "w") as file: file.write("x")
        os.rename("draft", "sample.jpg")
        for n in range(1000): open("sample.jpg").close()
    """
    uses, found = record(tmp_path, job, "--files", "*.jpg")
    assert summary(uses) == [("sample.jpg", "read", 0)] * 1000
    assert changes(found) == [("rename", "draft", "sample.jpg", 0)]


def test_a_fault_fires_on_a_file_that_files_leaves_out(tmp_path):
    fault = "read-during-write path=latest.pt reader='cat latest.pt'"
    record(tmp_path, ["sh", "-c", "echo hello > latest.pt"], "--files", "*.jpg", *flags(fault))
    assert verdict("explain", tmp_path / "tape")["cause"] == "torn-read"
