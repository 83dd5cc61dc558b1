"""Records where one Python thread hands work to another, or waits for it.

Examples are `ThreadPoolExecutor.submit`, `Future.result` and `Thread.join`, which the preload
library cannot see. Without these records, collectives that two threads make strictly in turn would
look like a race.
"""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent import futures

from ranktape_torch import native, taps

SUBJECT = "the order of threads"


def install() -> None:
    taps.around(futures.ThreadPoolExecutor.submit, SUBJECT, _handing_over)
    for function in (
        threading.Thread.join,
        futures.Future.result,
        futures.Future.exception,
        queue.Queue.join,
        queue.Queue.get,
        futures.wait,
    ):
        taps.around(function, SUBJECT, _waiting)
    taps.around(threading.Event.wait, SUBJECT, _waiting_for_event)
    taps.around(futures.Future.done, SUBJECT, _asking(when_done=True))
    taps.around(threading.Thread.is_alive, SUBJECT, _asking(when_done=False))


def _handing_over(*_: object, **__: object) -> taps.Around:
    native.recorder.ranktape_order(None, 0)
    yield


def _waiting(*_: object, **__: object) -> taps.Around:
    if not isinstance((yield), (queue.Empty, TimeoutError, futures.TimeoutError)):
        native.recorder.ranktape_order(None, 1)


def _asking(*, when_done: bool) -> Callable[..., taps.Around]:
    def hook(*_: object, **__: object) -> taps.Around:
        if (yield) is when_done:
            native.recorder.ranktape_order(None, 1)

    return hook


def _waiting_for_event(*_: object, **__: object) -> taps.Around:
    if (yield) is not True:
        return
    caller = taps.caller()
    # A thread's start waits for it to begin, which says nothing of what it goes on to do.
    if caller is None or caller.f_globals is not vars(threading):
        native.recorder.ranktape_order(None, 1)
