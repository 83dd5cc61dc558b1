"""Writes digests of the weights at each optimizer step, for `ranktape crash-test`.

That copies every parameter to the host, so it happens only if $RANKTAPE_DIGESTS names a folder.
Each rank writes a file there, with a line for each step of each optimizer. replayer/crash/digests.h
reads them, and lists the columns.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterable
from typing import Any

from ranktape_torch import guard

SUBJECT = "the digests of weights"
FOLDER = os.environ.get("RANKTAPE_DIGESTS", "")

# The columns that are taken before a step, by the optimizer's id.
_before: dict[int, list[str]] = {}
_steps = 0
_has_written = False


def before_step(optimizer: Any) -> None:
    with guard.recording(SUBJECT):
        if _can_read():
            parameters = _parameters(optimizer)
            states = [optimizer.state.get(parameter, {}) for parameter in parameters]
            _before[id(optimizer)] = [
                _digest(parameters),
                _digest(state[key] for state in states for key in sorted(state, key=str)),
                _digest(float(group.get("lr") or 0) for group in optimizer.param_groups),
            ]


def after_step(optimizer: Any, begins_round: bool) -> None:
    """Gradients are read only now, since a closure computes them inside the step."""
    global _steps, _has_written
    _steps += begins_round
    with guard.recording(SUBJECT):
        if not _can_read():
            return
        parameters = _parameters(optimizer)
        columns = [
            str(_steps - 1),
            # Of a compiled step, only the end is seen.
            *_before.pop(id(optimizer), ["-"] * 3),
            _digest(parameter.grad for parameter in parameters),
            *_random_states(),
            _digest(parameters),
        ]
        with open(os.path.join(FOLDER, str(_rank())), "a" if _has_written else "w") as file:
            print(*columns, file=file)
        _has_written = True


def _can_read() -> bool:
    import torch

    return not (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def _rank() -> int:
    import torch.distributed as dist

    if dist.is_available() and dist.is_initialized():
        return int(dist.get_rank())
    return int(os.environ.get("RANK", "0"))


def _parameters(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _random_states() -> list[str]:
    import torch

    states = [torch.get_rng_state()]
    if torch.cuda.is_initialized():
        states.append(torch.cuda.get_rng_state())
    python, numpy = sys.modules.get("random"), sys.modules.get("numpy.random")
    return [
        _digest(states),
        _digest([python.getstate()] if python else []),
        _digest([numpy.get_state()[1].tobytes(), numpy.get_state()[2]] if numpy else []),
    ]


def _digest(values: Iterable[Any]) -> str:
    import hashlib

    import torch

    digest = hashlib.blake2b(digest_size=8)
    for value in values:
        if isinstance(value, (int, float, tuple, bytes)):
            digest.update(repr(value).encode())
        elif isinstance(value, torch.Tensor):
            # A DTensor would gather its shards.
            with torch._C.DisableTorchFunction():
                tensor = getattr(value, "_local_tensor", value).detach()
                tensor = tensor.to_dense().cpu().contiguous()
                size = tensor.numel() * tensor.element_size()
                if size > 0:
                    digest.update((ctypes.c_char * size).from_address(tensor.data_ptr()))
    return digest.hexdigest()
