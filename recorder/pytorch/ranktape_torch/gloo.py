"""Records the creation of each Gloo process group, and hands it to the hooks in gloo/calls.cc.

The tape needs an identity for the group that is equal on all its ranks. Gloo provides none, and the
group must be recorded before the ranks have connected, since that may hang. The identity is
therefore a hash of what all ranks know by then: their store's address, and their keys in it.
"""

from __future__ import annotations

import collections
import ctypes
import hashlib
import os
import threading
from collections.abc import Iterator
from typing import Any

from ranktape_torch import futures, guard, layouts, native, taps

SUBJECT = "calls on Gloo groups"
_UNKNOWN = "this PyTorch's ProcessGroupGloo is unknown"


class _Next(threading.local):
    """The group that torch.distributed is making on this thread, as its key and its name."""

    group: tuple[object, str] | None = None
    is_own = False


_next = _Next()
_uses: collections.Counter[object] = collections.Counter()
_world: object = None


def install(c10d: Any) -> None:
    guard.essential.add(SUBJECT)
    if not hasattr(c10d, "ProcessGroupGloo"):
        return
    taps.around(c10d.ProcessGroupGloo.__init__, SUBJECT, _constructing)
    taps.around(c10d._create_process_group_wrapper, SUBJECT, _checking)
    if hasattr(c10d.ProcessGroup, "split_group"):
        taps.around(c10d.ProcessGroup.split_group, SUBJECT, _splitting)


def begin_world(store: object, rank: int, size: int) -> None:
    """A default group is being made. Names of groups start again with each."""
    global _world
    _world = _counted((_address(store), _attempt(), size), rank)


def making(key: object, name: str) -> taps.Around:
    """Names the groups that this thread constructs. `key` is unique within the world."""
    outer, _next.group = _next.group, ((_world, key), name)
    yield
    _next.group = outer


def is_gloo(backend: object) -> bool:
    return type(backend).__name__ == "ProcessGroupGloo"


def adopt(backend: Any, key: object, name: str) -> None:
    """Records a group that was made in some other way, if only once its ranks have met."""
    with guard.recording(SUBJECT):
        if not native.adapter().ranktape_torch_is_watched_gloo(native.holder(backend)):
            _Joining((_world, key), name, backend.rank(), backend.size()).end(backend)


class _Joining:
    """An `init` record, open while the ranks meet."""

    def __init__(self, key: object, name: str, rank: int, size: int) -> None:
        guard.report_losses()
        _hook()
        digest = hashlib.blake2b(repr(_counted((key, size), rank)).encode(), digest_size=8)
        self._identity = int.from_bytes(digest.digest(), "little")
        self._size = size
        self._sequence = native.adapter().ranktape_torch_begin_join(
            self._identity, rank, size, native.encode(name)
        )

    def end(self, outcome: object) -> None:
        """Takes the new backend, or the exception that was raised."""
        adapter = native.adapter()
        if isinstance(outcome, BaseException):
            adapter.ranktape_torch_end_join(self._sequence, native.encode(str(outcome)))
            return
        adapter.ranktape_torch_end_join(self._sequence, None)
        holder = native.holder(outcome)
        if not adapter.ranktape_torch_watch_gloo(holder, self._identity, self._size):
            raise guard.UnsupportedError(_UNKNOWN)


def _constructing(
    backend: object, store: object, rank: int, size: int, *_: object, **__: object
) -> taps.Around:
    if _next.is_own:
        return
    key, name = _next.group or ((_address(store), _attempt(), _prefixes(store)), "")
    joining = _Joining(key, name, rank, size)
    error = yield
    joining.end(backend if error is None else error)


def _checking(*_: object, **__: object) -> taps.Around:
    """TORCH_DISTRIBUTED_DEBUG=DETAIL compares a group's calls on a second group."""
    if _next.group is not None:
        key, name = _next.group
        yield from making((key, "checks"), f"{name}.checks")


def _splitting(parent: Any, ranks: list[int], *_: object, **options: Any) -> taps.Around:
    backends = [parent._get_backend(device) for device in parent._device_types]
    # With a second backend, the thread may just as well be blocked in that one.
    if parent.rank() not in ranks or not all(map(is_gloo, backends)):
        return
    name = options.get("group_desc") or options.get("group_name") or ""
    key = (_world, _prefixes(parent.get_group_store()), tuple(map(int, ranks)))
    joining = _Joining(key, name, ranks.index(parent.rank()), len(ranks))
    child = yield
    is_error = isinstance(child, BaseException)
    joining.end(child if is_error else child._get_backend(child._device_types[0]))


@native.once
def _hook() -> None:
    if not native.adapter().ranktape_torch_hook_gloo(layouts.options()):
        raise guard.UnsupportedError(_UNKNOWN)
    with guard.recording(futures.SUBJECT):
        futures.install()
    if native.adapter().ranktape_torch_wants_singleton_group():
        _make_singleton_group()


def _make_singleton_group() -> None:
    """A fault that leaves a call out gives the job the work of this group in its place."""
    import torch.distributed

    c10d: Any = torch.distributed
    _next.is_own = True
    try:
        group = c10d.ProcessGroupGloo(c10d.HashStore(), 0, 1)
    finally:
        _next.is_own = False
    native.recorder["Py_IncRef"](ctypes.py_object(group))
    native.adapter().ranktape_torch_use_singleton_group(native.holder(group))
    group.barrier().wait()


def _counted(key: object, rank: int) -> object:
    """Tells apart the groups that are made one after another in the same way."""
    _uses[key, rank] += 1
    return key, _uses[key, rank]


def _layers(store: Any) -> Iterator[Any]:
    while store is not None:
        yield store
        store = getattr(store, "underlying_store", None)


def _prefixes(store: object) -> tuple[bytes, ...]:
    *layers, _ = _layers(store)
    return tuple(map(layouts.prefix, layers))


def _address(store: object) -> object:
    """Leaves out the host and the folder, which ranks may spell differently."""
    *_, base = _layers(store)
    return getattr(base, "port", None) or os.path.basename(getattr(base, "path", ""))


def _attempt() -> str:
    """Tells torchrun's runs and restarts apart. Only the ranks of one agent agree on it."""
    if os.environ.get("GROUP_WORLD_SIZE") != "1":
        return ""
    return os.path.dirname(os.path.dirname(os.environ.get("TORCHELASTIC_ERROR_FILE", "")))
