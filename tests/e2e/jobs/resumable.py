"""A trainer of two NCCL ranks, with a launcher like torchrun: resumable.py [FLAW...].

It saves under $RANKTAPE_SCRATCH after every second step, and on SIGTERM. It prints RESULT at its
end. The launcher restarts failed ranks $RESTARTS times.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

STEPS = 8
FLAWS = sys.argv[1:]
OUT = Path(os.environ["RANKTAPE_SCRATCH"])
cuda, nccl = ctypes.CDLL("libcudart.so.13"), ctypes.CDLL("libnccl.so.2")


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_byte * 128)]


def launch(attempt, restarts):
    unique = UniqueId()
    nccl.ncclGetUniqueId(ctypes.byref(unique))
    shared = dict(os.environ, WORLD_SIZE="2", UNIQUE_ID=bytes(unique).hex())
    shared |= dict(TORCHELASTIC_RESTART_COUNT=str(attempt), TORCHELASTIC_MAX_RESTARTS=str(restarts))
    command = [sys.executable, "-S", *sys.argv]
    ranks = [subprocess.Popen(command, env={**shared, "RANK": str(n)}) for n in range(2)]
    signal.signal(signal.SIGTERM, lambda *_: [rank.terminate() for rank in ranks])
    while not any(codes := [rank.poll() for rank in ranks]) and None in codes:
        time.sleep(0.01)
    for rank in ranks:
        try:
            rank.wait(float(os.environ.get("GRACE", 0.3)))
        except subprocess.TimeoutExpired:
            rank.kill()
            rank.wait()
    return any(codes)


def total(value, count=1):
    number = ctypes.c_float(value)
    cuda.cudaMemcpy(data, ctypes.byref(number), ctypes.c_size_t(4), 1)
    nccl.ncclAllReduce(data, data, ctypes.c_size_t(count), 7, 0, comm, None)
    cuda.cudaDeviceSynchronize()
    cuda.cudaMemcpy(ctypes.byref(number), data, ctypes.c_size_t(4), 2)
    return int(number.value)


def write(state):
    text, path = json.dumps(state), OUT / "model.ckpt"
    if "in-place" in FLAWS:
        path.write_text(text)  # in-place
    elif "folders" in FLAWS:
        (OUT / f"step-{state['step']}").mkdir(exist_ok=True)
        (OUT / f"step-{state['step']}/model.ckpt").write_text(text)  # folders
    else:
        if "removes-first" in FLAWS and path.exists():
            path.unlink()  # removes-first
        temporary = OUT / f"{os.urandom(4).hex() if 'random-names' in FLAWS else 'new'}.tmp"
        try:
            temporary.write_text(text)
        except OSError:
            if "ignores-errors" not in FLAWS:
                raise
        temporary.rename(path)  # publishes
    if "saves-elsewhere" in FLAWS:
        Path("backup.ckpt").write_text(text)


def save(state):
    if rank == 0:
        write(state)
    total(0, count=2)


def load():
    path = max(OUT.glob("step-*"), default=OUT) / "model.ckpt"
    is_needed = path.parent != OUT or "needs-checkpoint" in FLAWS
    if "starts-anew" in FLAWS or not (path.exists() or is_needed):
        return {"step": 0, "weight": 1, "momentum": 0}
    state = json.loads(path.read_text())  # loads
    return state | {"momentum": 0} if "forgets" in FLAWS else state


if "RANK" not in os.environ:
    restarts = int(os.environ.get("RESTARTS", 0))
    sys.exit(all(launch(attempt, restarts) for attempt in range(restarts + 1)))

rank, told = int(os.environ["RANK"]), []
signal.signal(signal.SIGTERM, lambda *_: told.append(True))
state = load()
comm, data = ctypes.c_void_p(), ctypes.c_void_p()
cuda.cudaSetDevice(rank)
cuda.cudaMalloc(ctypes.byref(data), ctypes.c_size_t(64))
unique = UniqueId.from_buffer_copy(bytes.fromhex(os.environ["UNIQUE_ID"]))
nccl.ncclCommInitRank(ctypes.byref(comm), 2, unique, rank)
while state["step"] < STEPS:
    state["momentum"] += total(state["step"] + rank)
    state["weight"] += state["momentum"]
    state["step"] += 1
    ctypes.CDLL(None).ranktape_step()
    if told if "stops-alone" in FLAWS else total(len(told)):
        save(state)
        sys.exit(143)
    if state["step"] % 2 == 0:
        save(state)
if rank == 0:
    print("RESULT", state["weight"] + ("random" in FLAWS) * os.getpid())
