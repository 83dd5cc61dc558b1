"""Writes zstd frames and the files of a recorded tape by hand, for what no recorder would write."""

import struct
from pathlib import Path

ZSTD = b"\x28\xb5\x2f\xfd"
BLOCK = 128 << 10
# Numbered as in tape/format/tape.capnp.
KINDS = dict(returned=1, start=4, exit=5, exception=8, rank=9, init=11, call=18, sync=22, step=27)
KINDS |= dict(reaped=6, alloc=24, open=28, fault=38, notice=39, finish=44, stalled=45, omitted=53)
FIELDS = dict.fromkeys(["sequence", "time", "object", "stream", "amount"], "Q")
FIELDS |= dict(thread="I", stack="I", text="I", peer="i", result="i", number="I", kind="H")
FIELDS |= dict(outer="H", flags="I", device="h", operation="H", dtype="H", reduction="H")


def zstd(data: bytes, zeros: int = 0, fill: bytes = b"\0") -> bytes:
    """The data as it stands, and then one byte so many times, which takes almost no room."""
    blocks = [(0, len(part := data[at : at + BLOCK]), part) for at in range(0, len(data), BLOCK)]
    blocks += [(1, min(BLOCK, zeros - at), fill) for at in range(0, zeros, BLOCK)]
    return b"".join(
        [ZSTD, b"\xc0\x38", struct.pack("<Q", len(data) + zeros)]
        + [
            (size << 3 | kind << 1 | (number == len(blocks))).to_bytes(3, "little") + content
            for number, (kind, size, content) in enumerate(blocks, 1)
        ]
    )


def pointer(offset: int, data: int, pointers: int) -> bytes:
    return struct.pack("<IHH", offset << 2, data, pointers)


def list_pointer(offset: int, kind: int, count: int) -> bytes:
    return struct.pack("<II", offset << 2 | 1, count << 3 | kind)


def frame(which: int, content: bytes, zeros: int = 0) -> bytes:
    words = pointer(0, 1, 1) + struct.pack("<Q", which) + content
    packed = zstd(struct.pack("<II", 0, (len(words) + zeros) // 8) + words, zeros)
    return struct.pack("<II", len(packed), len(packed) ^ 0xFFFFFFFF) + packed


def header(version: int = 1, host: str = "", part: int | None = None) -> bytes:
    """The host takes up to 7 bytes. A part is one of two."""
    fields = struct.pack("<QQ", version, part or 0) + list_pointer(7, 2, len(host) + 1) + bytes(32)
    fields += pointer(0, 2, 0) + struct.pack(
        "<IIQ8s", part or 0, 2 * (part is not None), 1, host.encode()
    )
    return b"RANKTAPE" + frame(0, pointer(0, 2, 6) + fields)


def record(kind: str, **values: int) -> bytes:
    values["kind"] = KINDS[kind]
    return struct.pack("<" + "".join(FIELDS.values()), *(values.get(name, 0) for name in FIELDS))


def chunk(process: int, records: list[bytes], blank: int = 0) -> bytes:
    """With `blank` more records of all zeros."""
    count = len(records) + blank
    start = pointer(0, 1, 1) + struct.pack("<Q", process) + list_pointer(0, 7, 10 * count)
    return frame(1, start + pointer(count, 10, 0) + b"".join(records), 80 * blank)


def write_tape(folder: Path, *chunks: bytes, version: int = 1) -> Path:
    folder.mkdir()
    (folder / "events-000001").write_bytes(header(version) + b"".join(chunks))
    return folder
