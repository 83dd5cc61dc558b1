"""Computes an op on the CPU, over the very memory of its CUDA tensors."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet

_CPU = torch.device("cpu")
_NARROW = (torch.float16, torch.bfloat16)

_INCLUDED = DispatchKeySet(DispatchKey.BackendSelect)
_EXCLUDED = (
    DispatchKeySet(DispatchKey.ADInplaceOrView)
    .add(DispatchKey.AutogradFunctionality)
    .add(DispatchKey.AutogradOther)
    .add(DispatchKey.AutocastCPU)
    .add(DispatchKey.AutocastCUDA)
    .add(DispatchKey.Python)
    .add(DispatchKey.PythonTLSSnapshot)
)


def plain_dispatch() -> Any:
    """A context without the job's autograd, autocast and dispatch modes, as on a GPU."""
    return torch._C._ForceDispatchKeyGuard(_INCLUDED, _EXCLUDED)


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def are_dense(value: Any) -> bool:
    return all(t.layout == torch.strided and not t.is_nested for t in tensors_in(value))


def alias(tensor: Tensor) -> Tensor:
    """A CPU tensor over the same bytes. It keeps no reference, so the allocator is undisturbed."""
    size = tensor.element_size()
    shape, strides = tensor.shape, tensor.stride()
    span = 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    storage = torch._C._construct_storage_from_data_pointer(
        torch._C._data_address(tensor) + tensor.storage_offset() * size,  # type: ignore[attr-defined]
        _CPU,
        span * size if tensor.numel() else 0,
    )
    result = torch.empty(0, dtype=tensor.dtype, device=_CPU).set_(storage, 0, shape, strides)
    if tensor.is_conj():
        torch._C._set_conj(result, True)
    if tensor.is_neg():
        torch._C._set_neg(result, True)
    return result


def to_cpu(value: Any, snapshot: bool) -> Any:
    """Turns an argument into its CPU twin. A GPU takes CPU tensors by value: see `snapshot`."""
    if isinstance(value, Tensor):
        if value.is_cuda:
            return alias(value)
        return value.clone() if snapshot else value
    if isinstance(value, list | tuple):
        return [to_cpu(item, snapshot) for item in value]
    return _CPU if isinstance(value, torch.device) else value


def has_narrow_floats(values: Sequence[Any]) -> bool:
    return any(tensor.dtype in _NARROW for tensor in tensors_in(values))


def _widen(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.float() if value.dtype in _NARROW else value
    if isinstance(value, list):
        return [_widen(item) for item in value]
    return torch.float32 if isinstance(value, torch.dtype) and value in _NARROW else value


def in_float32(
    function: Callable[[list[Any]], Any], values: list[Any], written: Sequence[int]
) -> Any:
    """Calls `function` with 16-bit floats widened, as GPU kernels do inside."""
    wide = _widen(values)
    result = function(wide)
    for index in written:
        store(values[index], wide[index])
    return result


def store(target: Any, result: Any) -> None:
    """Copies results into the outputs that the CUDA op allocated."""
    if isinstance(target, list | tuple):
        for one_target, one_result in zip(target, result, strict=True):
            store(one_target, one_result)
    elif isinstance(target, Tensor) and target is not result and target.numel() > 0:
        if result is None or result.numel() == 0:
            target.zero_()  # Scratch space that only the CUDA kernel uses.
        else:
            target.copy_(result if result.shape == target.shape else result.reshape(target.shape))
