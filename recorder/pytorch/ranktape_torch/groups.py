"""Follows `init_process_group` and `new_group`.

It tells the recorder this process's global rank and the members of each new process group. It hands
the group's backends to the native hooks under the group's name: Gloo's through gloo.py, and NCCL's
to backends.cc.
"""

from __future__ import annotations

import collections
import functools
import hashlib
import inspect
import itertools
from typing import Any

from ranktape_torch import exceptions, gloo, guard, native, stores, taps, tensors

SUBJECT = "shapes and group names"
# A longer list of members is cut, and ends with a digest of the whole.
_MAX_MEMBERS_TEXT = 120

# Names of groups start again with each default group. This is what sets the current one's apart.
_world_suffix = ""
_worlds_by_size: collections.Counter[int] = collections.Counter()


def install() -> None:
    import torch.distributed

    if not torch.distributed.is_available():
        return
    c10d: Any = torch.distributed.distributed_c10d
    with guard.recording("ranks"):
        taps.around(c10d._update_default_pg, "ranks", _setting_default)
    with guard.recording(stores.SUBJECT):
        stores.install()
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


def _list_ranks(ranks: list[int]) -> str:
    """Such as "0-3,8", in the order given."""
    runs = (list(run) for _, run in itertools.groupby(enumerate(ranks), lambda at: at[1] - at[0]))
    text = ",".join(f"{run[0][1]}-{run[-1][1]}" if run[1:] else f"{run[0][1]}" for run in runs)
    if len(text) <= _MAX_MEMBERS_TEXT:
        return text
    digest = hashlib.blake2b(text.encode(), digest_size=4).hexdigest()
    return f"{text[:_MAX_MEMBERS_TEXT].rpartition(',')[0]},...{digest}"


def _begin_world(size: int) -> None:
    """A rank may sit a smaller world out, so only the worlds of one size can be counted."""
    global _world_suffix
    _worlds_by_size[size] += 1
    count = _worlds_by_size[size]
    _world_suffix = f"@{size}" if count == 1 else f"@{size}.{count}"


def _making(function: Any, *args: Any, **kwargs: Any) -> taps.Around:
    stores.follow_keys()
    exceptions.watch_calls()
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    rank, size, members = given["group_rank"], given["group_size"], given["global_ranks_in_group"]
    if members:
        key = given["group_name"] + _world_suffix
        listed = _list_ranks([int(member) for member in members])
        native.recorder.ranktape_new_group(native.encode(key), native.encode(listed))
    else:
        _begin_world(size)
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


def _watch(backend: Any, name: str) -> None:
    kind = type(backend).__name__
    if "fake" in kind.lower():
        return  # A fake group makes no calls.
    # torchcomms wraps a library of its own choice, and the preload sees NCCL's calls by itself.
    if kind == "_BackendWrapper" and backend.get_comm().get_backend() == "nccl":
        return
    if "nccl" in kind.lower():
        subject = SUBJECT
    else:
        subject = f"calls on {kind} groups"
        guard.essential.add(subject)
    with guard.recording(subject):
        holder = native.holder(backend)
        if not native.adapter().ranktape_torch_watch_backend(holder, native.encode(name)):
            raise guard.UnsupportedError(f"this PyTorch's {kind} is unknown")
