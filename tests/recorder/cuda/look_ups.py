"""Jobs for the mock driver. The first argument names one, and the rest are libraries."""

import ctypes
import sys
from pathlib import Path

DRIVER = ctypes.CDLL("libcuda.so.1")


def find(name, version, flags=0):
    function = ctypes.c_void_p()
    assert not DRIVER.cuGetProcAddress_v2(
        name.encode(), ctypes.byref(function), version, flags, None
    )
    return function.value


def allocate(function, size):
    assert function(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size)) == 0


def layers(runtime):
    library = ctypes.CDLL(runtime)
    allocate(library.cudaMalloc, 1)
    allocate(library.HiddenMalloc, 2)
    allocate(ctypes.CFUNCTYPE(ctypes.c_int)(find("cuMemAlloc", 99000)), 3)
    assert ctypes.CFUNCTYPE(ctypes.c_int)(find("cuMemFree", 99000))(1) == 800


def mappings(path):
    """The ranges that are mapped from the file, with the zero-filled one that may follow."""
    previous = ""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, access, _, _, _, *name = line.split()
        if (name[0] if name else previous) == str(Path(path).resolve()):
            yield range(*(int(end, 16) for end in span.split("-"))), access
        previous = name[0] if name else ""


def start(path, function):
    """Starts one of NVIDIA's libraries, and says which look-ups left a hook in its memory."""
    library = ctypes.CDLL(path)
    library[function](ctypes.byref(ctypes.c_void_p()), 1)
    data = b"".join(
        ctypes.string_at(s.start, len(s)) for s, access in mappings(path) if "w" in access
    )
    held = set(memoryview(data).cast("Q"))
    for name, version, flags in [("cuMemAlloc", 3020, 0), ("cuStreamSynchronize", 7000, 2)]:
        if find(name, version, flags) in held:
            print("holds", name, file=sys.stderr)


globals()[sys.argv[1]](*sys.argv[2:])
