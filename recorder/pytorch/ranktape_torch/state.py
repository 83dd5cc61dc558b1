"""Records the shapes of parameters and optimizer state, when loaded and at the first step.

The analysis uses them to explain a job that fails after loading a checkpoint that does not fit. A
module's entries are named by their state_dict keys. An optimizer's fourth parameter is named
`Adam[3]`, or `Adam#2[3]` in the second Adam, and its state `Adam[3]/exp_avg`. Only sizes and types
are read, so nothing waits for a GPU.
"""

from __future__ import annotations

import collections
import functools
import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from ranktape_torch import guard, native, taps

SUBJECT = "the shapes of parameters"

# A large model has thousands of tensors, and some jobs load weights at every step.
_MAX_TENSORS = 512
_MAX_OCCASIONS = 16

_DTYPES = {
    "int8": "i8",
    "uint8": "u8",
    "int32": "i32",
    "uint32": "u32",
    "int64": "i64",
    "uint64": "u64",
    "float16": "f16",
    "float32": "f32",
    "float64": "f64",
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
}


_names: dict[int, str] = {}
# Each calls `_forget` when its optimizer is freed.
_references: dict[int, weakref.ref[object]] = {}
# The ids of those that have begun a step since they were made or loaded.
_settled: set[int] = set()
# What to record when an optimizer's step has ended, by its id.
_pending: dict[int, Callable[[object], None]] = {}
_instances: collections.Counter[str] = collections.Counter()
_occasions: collections.Counter[str] = collections.Counter()


def install() -> None:
    import torch

    taps.around(torch.nn.Module.load_state_dict, SUBJECT, _loading_module)
    taps.around(torch.optim.Optimizer.load_state_dict, SUBJECT, _loading_optimizer)


def before_step(optimizer: object) -> None:
    """State that does not fit makes the step raise, so it is recorded before the step as well."""
    if id(optimizer) not in _settled:
        with guard.recording(SUBJECT):
            _begin_first_step(optimizer)


def after_step(optimizer: object) -> None:
    # Where torch.compile has taken the step's beginning into a graph, only its end is seen.
    before_step(optimizer)
    if id(optimizer) in _pending:
        with guard.recording(SUBJECT):
            _pending.pop(id(optimizer))(optimizer)


def _has_room(occasion: str) -> bool:
    _occasions[occasion] += 1
    return _occasions[occasion] <= _MAX_OCCASIONS


def _shape(value: Any) -> str | None:
    import torch

    if not isinstance(value, torch.Tensor):
        return None
    # A subclass or a mode would otherwise run the job's own code.
    with torch._C.DisableTorchFunction():
        try:
            sizes = ",".join(map(str, value.shape))
        except RuntimeError:  # A nested tensor has none.
            return None
        dtype = str(value.dtype).rpartition(".")[2]
    return f"{_DTYPES.get(dtype, dtype)}[{sizes}]"


def _record(entries: Iterable[tuple[str, str | None]], at_first_step: bool) -> None:
    tensors = ((name, shape) for name, shape in entries if shape is not None)
    for name, shape in itertools.islice(tensors, _MAX_TENSORS):
        native.recorder.ranktape_state(native.encode(name), native.encode(shape), at_first_step)


def _loading_module(_module: object, state_dict: object, *_: object, **__: object) -> taps.Around:
    # Another kind of mapping may read each value from disk.
    if isinstance(state_dict, dict) and _has_room("module"):
        _record(((str(key), _shape(value)) for key, value in dict.items(state_dict)), False)
    yield


def _unsettle(optimizer: int) -> None:
    """Its next step is looked at, like a first one."""
    _settled.discard(optimizer)
    native.adapter().ranktape_torch_set_fast_path(None, None)


def _forget(optimizer: int) -> None:
    _names.pop(optimizer, None)
    _references.pop(optimizer, None)
    _pending.pop(optimizer, None)
    _unsettle(optimizer)


def _name(optimizer: object) -> str:
    if id(optimizer) not in _names:
        name = type(optimizer).__name__
        _instances[name] += 1
        forget = taps.uncompiled(SUBJECT, functools.partial(_forget, id(optimizer)))
        _references[id(optimizer)] = weakref.ref(optimizer, forget)
        _names[id(optimizer)] = name if _instances[name] == 1 else f"{name}#{_instances[name]}"
    return _names[id(optimizer)]


def _entries(optimizer: Any, name: str) -> list[tuple[str, str]]:
    """Each parameter and then its state. Those with state of another shape come first."""
    fitting: list[tuple[str, str]] = []
    others: list[tuple[str, str]] = []
    # An optimizer that wraps another may lack these.
    states = getattr(optimizer, "state", {})
    groups = getattr(optimizer, "param_groups", [])
    for index, parameter in enumerate(p for group in groups for p in group["params"]):
        state = states.get(parameter)
        tensors = {f"{name}[{index}]": parameter}
        if isinstance(state, dict):
            tensors.update((f"{name}[{index}]/{key}", value) for key, value in state.items())
        shapes = [(key, shape) for key, value in tensors.items() if (shape := _shape(value))]
        sizes = {shape.partition("[")[2] for _, shape in shapes} - {"]"}
        (fitting if len(sizes) <= 1 else others).extend(shapes)
    return others + fitting


def _loading_optimizer(optimizer: object, *_: object, **__: object) -> taps.Around:
    if isinstance((yield), BaseException):
        return
    name = _name(optimizer)
    if _has_room("optimizer"):
        _unsettle(id(optimizer))
        _record(_entries(optimizer, name), False)


def _begin_first_step(optimizer: object) -> None:
    name = _name(optimizer)
    _settled.add(id(optimizer))
    if not _has_room("step"):
        return
    entries = _entries(optimizer, name)
    _record(entries, True)
    recorded = {key for key, _ in entries}

    def record_new(stepped: object) -> None:
        _record((entry for entry in _entries(stepped, name) if entry[0] not in recorded), True)

    _pending[id(optimizer)] = record_new
