"""Records when a thread waits on the future of a Gloo call, as in `work.get_future().wait()`.

The native code of a future has no place for a hook, so this module hooks its Python methods. It
follows `then` and `collect_all` to know which call each future depends on.
"""

from __future__ import annotations

from typing import Any

from ranktape_torch import native, taps, weak

SUBJECT = "waits on Gloo's futures"

# The call that has to end before each future can.
_calls: weak.Map[native.Issued] = weak.Map()


def install() -> None:
    import torch

    c: Any = torch._C
    taps.around(c.Future.wait, SUBJECT, _wait)
    taps.around(c.Future.then, SUBJECT, _then)
    taps.around(c._distributed_c10d.Work.get_future, SUBJECT, _get_future)
    taps.around(c._collect_all, SUBJECT, _collect_all)


def _get_future(work: object, *_: object, **__: object) -> taps.Around:
    future = yield
    call = native.Issued()
    if isinstance(future, BaseException):
        return
    if native.adapter().ranktape_torch_find_call(native.holder(work), call):
        _calls[future] = call


def _then(future: object, *_: object, **__: object) -> taps.Around:
    if call := _calls.get(future):
        child = yield
        if not isinstance(child, BaseException):
            _calls[child] = call


def _collect_all(futures: Any, *_: object, **__: object) -> taps.Around:
    child = yield
    if isinstance(child, BaseException):
        return
    # A thread shows one wait at a time, and the last call is the likeliest to be stuck.
    if calls := [call for call in map(_calls.get, futures) if call]:
        _calls[child] = max(calls, key=lambda call: call.sequence)


def _wait(future: object, *_: object, **__: object) -> taps.Around:
    if call := _calls.get(future):
        sequence = native.adapter().ranktape_torch_begin_wait(call)
        yield
        native.adapter().ranktape_torch_end_wait(sequence, call)
