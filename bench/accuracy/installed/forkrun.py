"""Usage: forkrun.py RANKS SCRIPT [--pytorch] [--patient]

A launcher that imports the costly modules once, and forks the ranks. When one rank fails it ends
the others, as torchrun does. With --patient it goes on waiting for them, as a shell script does.
"""

import gc
import os
import resource
import signal
import sys
import time

PYTORCH_MODULES = ["torch", "torch._dynamo", "torch.distributed.fsdp"]
# `python -S` leaves out sitecustomize, which every ordinary Python runs.
NATIVE_MODULES = ["sitecustomize", "ranktape", "ctypes"]


def supervise(pids: set[int], is_patient: bool) -> int:
    has_failed = False
    while pids:
        pid, status = os.wait()
        pids.discard(pid)
        if status and not has_failed and not is_patient:
            time.sleep(0.1)
            for other in pids:
                os.kill(other, signal.SIGTERM)
        has_failed |= status != 0
    return int(has_failed)


def main() -> None:
    ranks, script = int(sys.argv[1]), os.path.abspath(sys.argv[2])
    is_pytorch = "--pytorch" in sys.argv
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    gc.disable()
    for name in ["subprocess", *(PYTORCH_MODULES if is_pytorch else NATIVE_MODULES)]:
        __import__(name)
    gc.freeze()
    gc.enable()
    with open(script) as file:
        code = compile(file.read(), script, "exec")
    if is_pytorch:
        import socket

        # The launcher holds the store, as torchrun does. This socket keeps it on loopback.
        listener = socket.create_server(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
        os.environ.update(TORCHELASTIC_USE_AGENT_STORE="True", TORCHELASTIC_RESTART_COUNT="0")

    pids = set()
    for rank in range(ranks):
        # A rank has these from its first moment, as if it had been started with them.
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks))
        pid = os.fork()
        if pid == 0:
            if is_pytorch:
                listener.close()
            exec(code, {"__name__": "__main__"})
            return
        pids.add(pid)
    for name in "RANK", "LOCAL_RANK", "WORLD_SIZE":
        del os.environ[name]

    if is_pytorch:
        from torch._C._distributed_c10d import TCPStore

        _store = TCPStore(
            "127.0.0.1",
            port,
            is_master=True,
            wait_for_workers=False,
            master_listen_fd=listener.detach(),
        )
    os._exit(supervise(pids, "--patient" in sys.argv))


if __name__ == "__main__":
    main()
