"""Records waits on the futures of Gloo's calls, whose native code has no place for a hook."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from ranktape_torch import guard, native

SUBJECT = "waits on Gloo's futures"

# The call that has to end before each future can.
_calls: weakref.WeakKeyDictionary[Any, native.Issued] = weakref.WeakKeyDictionary()


def install() -> None:
    import torch

    c: Any = torch._C
    _wrap(c.Future, "wait", _wait)
    _wrap(c.Future, "then", _then)
    _wrap(c._distributed_c10d.Work, "get_future", _get_future)
    _wrap(c, "_collect_all", _collect_all)


def _wrap(owner: object, name: str, hook: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs) if args else original(**kwargs)

    guard.hide_from_compiler(wrapper)
    guard.hide_from_compiler(hook)
    setattr(owner, name, wrapper)


def _call_of(future: object) -> native.Issued | None:
    try:
        return _calls.get(future)
    except TypeError:  # A subclass of the job's may have no hash.
        return None


def _get_future(original: Callable[..., Any], work: object, *args: Any, **kwargs: Any) -> Any:
    future = original(work, *args, **kwargs)
    call = native.Issued()
    if native.adapter().ranktape_torch_find_call(native.holder(work), call):
        _calls[future] = call
    return future


def _then(original: Callable[..., Any], future: object, *args: Any, **kwargs: Any) -> Any:
    child = original(future, *args, **kwargs)
    if call := _call_of(future):
        _calls[child] = call
    return child


def _collect_all(original: Callable[..., Any], futures: Any, *args: Any, **kwargs: Any) -> Any:
    child = original(futures, *args, **kwargs)
    # A thread shows one wait at a time, and the last call is the likeliest to be stuck.
    if calls := [call for call in map(_call_of, futures) if call]:
        _calls[child] = max(calls, key=lambda call: call.sequence)
    return child


def _wait(original: Callable[..., Any], future: object, *args: Any, **kwargs: Any) -> Any:
    call = _call_of(future)
    if call is None:
        return original(future, *args, **kwargs)
    sequence = native.adapter().ranktape_torch_begin_wait(call)
    try:
        return original(future, *args, **kwargs)
    finally:
        native.adapter().ranktape_torch_end_wait(sequence, call)
