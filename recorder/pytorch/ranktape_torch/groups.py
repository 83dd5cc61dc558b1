"""Declares the process's rank, and hands each new group's NCCL backend to the native hooks."""

import functools
from collections.abc import Callable
from typing import Any

from ranktape_torch import guard, native

SUBJECT = "shapes and group names"


def install() -> None:
    import torch.distributed

    if not torch.distributed.is_available():
        return
    # These are looked up inside their module at each call, so the hooks work however the job has
    # imported the public functions.
    module = torch.distributed.distributed_c10d
    with guard.recording("ranks"):
        _call_after(module, "_update_default_pg", "ranks", _declare_rank)
    _call_after(module, "_register_process_group", SUBJECT, _watch_group)


def _call_after(owner: object, name: str, subject: str, hook: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        with guard.recording(subject):
            hook(*args, **kwargs)
        return result

    setattr(owner, name, wrapper)


def _declare_rank(pg: Any) -> None:
    guard.report_losses()
    if hasattr(pg, "rank"):
        native.recorder.ranktape_declare_rank(pg.rank(), pg.size())


def _watch_group(group_name: str, group: Any) -> None:
    guard.report_losses()
    names = {"default_pg": "world", "undefined": group_name, "": group_name}
    name = names.get(group.group_desc, group.group_desc)
    for device in group._device_types:
        backend = group._get_backend(device)
        # TORCH_DISTRIBUTED_DEBUG=DETAIL puts a checker in front of the real backend.
        backend = getattr(backend, "wrapped_pg", backend)
        # pybind11 keeps the C++ pointer right after the object's header.
        holder = id(backend) + object.__basicsize__
        watched = native.adapter().ranktape_torch_watch_backend(holder, native.encode(name))
        if not watched and "nccl" in type(backend).__name__.lower():
            raise guard.UnsupportedError(f"this PyTorch's {type(backend).__name__} is unknown")
        if "gloo" in type(backend).__name__.lower():
            native.recorder.ranktape_notice(b"calls on Gloo groups are not recorded")
