"""Follows `init_process_group` and `new_group`.

It tells the recorder this process's global rank, and hands the backends of each new process group
to the native hooks under the group's name: Gloo's through gloo.py, and NCCL's to backends.cc.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any

from ranktape_torch import gloo, guard, native, taps, tensors

SUBJECT = "shapes and group names"


def install() -> None:
    import torch.distributed

    if not torch.distributed.is_available():
        return
    c10d: Any = torch.distributed.distributed_c10d
    with guard.recording("ranks"):
        taps.around(c10d._update_default_pg, "ranks", _setting_default)
    with guard.recording(gloo.SUBJECT):
        gloo.install(c10d)
        making = functools.partial(_making, c10d._new_process_group_helper)
        taps.around(c10d._new_process_group_helper, gloo.SUBJECT, making)
    taps.around(c10d._register_process_group, SUBJECT, _registering)


def _name(group_name: str, description: str | None) -> str:
    if description == "default_pg":
        return "world"
    return description if description and description != "undefined" else group_name


def _backends(group: Any) -> list[Any]:
    backends = [group._get_backend(device) for device in group._device_types]
    # TORCH_DISTRIBUTED_DEBUG=DETAIL puts a checker in front of the real backend.
    return [getattr(backend, "wrapped_pg", backend) for backend in backends]


def _setting_default(pg: Any) -> taps.Around:
    yield
    guard.report_losses()
    if hasattr(pg, "rank"):
        native.recorder.ranktape_declare_rank(pg.rank(), pg.size())
        tensors.follow_world(on_cpu=all(map(gloo.is_gloo, _backends(pg))))


def _making(function: Any, *args: Any, **kwargs: Any) -> taps.Around:
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    rank, size, members = given["group_rank"], given["group_size"], given["global_ranks_in_group"]
    if not members:
        gloo.begin_world(given["store"], rank, size)
        # Not left until the group exists, since the rendezvous may never end.
        if rank is not None:
            native.recorder.ranktape_declare_rank(rank, size)
    name = _name(given["group_name"], given.get("group_desc"))
    yield from gloo.making((given["group_name"], tuple(map(int, members))), name)


def _registering(group_name: str, group: Any) -> taps.Around:
    yield
    guard.report_losses()
    name = _name(group_name, group.group_desc)
    for backend in _backends(group):
        if gloo.is_gloo(backend):
            gloo.adopt(backend, group_name, name)
        else:
            _watch(backend, name)


def _watch(backend: object, name: str) -> None:
    kind = type(backend).__name__
    if "fake" in kind.lower():
        return  # A fake group makes no calls.
    # The preload sees NCCL's calls by itself.
    if "nccl" in kind.lower():
        subject = SUBJECT
    else:
        subject = f"calls on {kind} groups"
        guard.essential.add(subject)
    with guard.recording(subject):
        holder = native.holder(backend)
        if not native.adapter().ranktape_torch_watch_backend(holder, native.encode(name)):
            raise guard.UnsupportedError(f"this PyTorch's {kind} is unknown")
