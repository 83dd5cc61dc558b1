"""CPU versions of ops that PyTorch implements only for CUDA, or whose two kernels save different
things for the backward pass. Each takes the arguments of its op's schema.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
Tensors = tuple[Tensor | None, ...]

REFERENCES: dict[str, Callable[..., Any]] = {}


def _reference(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        REFERENCES.update(dict.fromkeys(names, function))
        return function

    return register


@_reference("native_dropout")
def _dropout(x: Tensor, p: float, train: bool | None, *, generator: torch.Generator) -> Tensors:
    keep = 1.0 if train is False else 1 - p
    mask = torch.rand(x.shape, generator=generator) < keep
    return x * mask * (1 / keep if keep else 0), mask


@_reference("log_sigmoid_backward")
def _log_sigmoid_backward(grad: Tensor, x: Tensor, _buffer: Tensor) -> Tensor:
    return grad * torch.sigmoid(-x)


@_reference("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(weight: Tensor, indices: Tensor, offsets: Tensor, *rest: Any) -> Any:
    # In float64 the CPU has no fast path, which would leave out what the backward pass reads.
    rest = tuple(value.double() if isinstance(value, Tensor) else value for value in rest)
    output, bag_of, sizes, maxima = aten._embedding_bag(weight.double(), indices, offsets, *rest)
    return output, bag_of, sizes, maxima if maxima.dim() == 2 else None


@_reference("_conv_depthwise2d")
def _depthwise2d(x: Tensor, weight: Tensor, _size: Any, bias: Tensor | None, *rest: Any) -> Tensor:
    return torch.conv2d(x, weight, bias, *rest, x.shape[1])  # type: ignore[call-overload,no-any-return]


@_reference("conv_depthwise3d")
def _depthwise3d(x: Tensor, weight: Tensor, _size: Any, bias: Tensor | None, *rest: Any) -> Tensor:
    return torch.conv3d(x, weight, bias, *rest, x.shape[1])  # type: ignore[call-overload,no-any-return]


@_reference("mm.dtype", "bmm.dtype")
def _matmul_to(left: Tensor, right: Tensor, _dtype: torch.dtype) -> Tensor:
    return left @ right


@_reference("addmm.dtype", "baddbmm.dtype")
def _add_matmul_to(
    x: Tensor, left: Tensor, right: Tensor, _dtype: torch.dtype, *, beta: float, alpha: float
) -> Tensor:
    add = torch.addmm if left.dim() == 2 else torch.baddbmm
    return add(x, left, right, beta=beta, alpha=alpha)


@_reference("mm.dtype_out", "bmm.dtype_out")
def _matmul_into(*args: Any, out: Tensor) -> Tensor:
    return out.copy_(_matmul_to(*args))


@_reference("addmm.dtype_out", "baddbmm.dtype_out")
def _add_matmul_into(*args: Any, out: Tensor, **factors: float) -> Tensor:
    return out.copy_(_add_matmul_to(*args, **factors))


@_reference("_fused_rms_norm")
def _rms_norm(x: Tensor, shape: list[int], weight: Tensor | None, eps: float | None) -> Tensors:
    eps = torch.finfo(x.dtype).eps if eps is None else eps
    scale = (x.square().mean(list(range(-len(shape), 0)), keepdim=True) + eps).rsqrt()
    return x * scale * (1 if weight is None else weight), scale


@_reference("_fused_rms_norm_backward")
def _rms_norm_backward(
    grad: Tensor, x: Tensor, shape: list[int], scale: Tensor, weight: Tensor | None, _mask: Any
) -> Tensors:
    dims = list(range(-len(shape), 0))
    scale = scale.reshape(*x.shape[: -len(shape)], *[1] * len(shape))
    normal = x * scale
    weighted = grad if weight is None else grad * weight
    grad_x = (weighted - normal * (weighted * normal).mean(dims, keepdim=True)) * scale
    return grad_x, (grad * normal).reshape(-1, *shape).sum(0)


# Recurrent cells. The workspace is ours to lay out, within the size that CUDA gives it.


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


@_reference("_thnn_fused_lstm_cell")
def _lstm_cell(
    from_x: Tensor, from_h: Tensor, cell: Tensor, x_bias: Tensor | None, h_bias: Tensor | None
) -> Tensors:
    i, f, g, o = (_biased(from_x, x_bias) + _biased(from_h, h_bias)).chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    cell = f * cell + i * g
    return o * cell.tanh(), cell, torch.cat([i, f, g, o], 1)


@_reference("_thnn_fused_lstm_cell_backward_impl")
def _lstm_cell_backward(
    grad_h: Tensor | None, grad_c: Tensor | None, old: Tensor, new: Tensor, saved: Tensor, _: bool
) -> Tensors:
    i, f, g, o = saved.chunk(4, 1)
    grad_h = torch.zeros_like(new) if grad_h is None else grad_h
    squashed = new.tanh()
    grad = _biased(grad_h * o * (1 - squashed.square()), grad_c)
    gates = [grad * g * i * (1 - i), grad * old * f * (1 - f), grad * i * (1 - g.square())]
    grad_gates = torch.cat([*gates, grad_h * squashed * o * (1 - o)], 1)
    return grad_gates, grad * f, grad_gates.sum(0)


@_reference("_thnn_fused_gru_cell")
def _gru_cell(
    from_x: Tensor, from_h: Tensor, h: Tensor, x_bias: Tensor | None, h_bias: Tensor | None
) -> Tensors:
    x_r, x_z, x_n = _biased(from_x, x_bias).chunk(3, 1)
    h_r, h_z, h_n = _biased(from_h, h_bias).chunk(3, 1)
    r, z = (x_r + h_r).sigmoid(), (x_z + h_z).sigmoid()
    n = (x_n + r * h_n).tanh()
    return n + z * (h - n), torch.cat([r, z, n, h, h_n], 1)


@_reference("_thnn_fused_gru_cell_backward")
def _gru_cell_backward(grad: Tensor, saved: Tensor, _has_bias: bool) -> Tensors:
    r, z, n, h, h_n = saved.chunk(5, 1)
    grad_z = grad * (h - n) * z * (1 - z)
    grad_n = grad * (1 - z) * (1 - n.square())
    grad_r = grad_n * h_n * r * (1 - r)
    to_x = torch.cat([grad_r, grad_z, grad_n], 1)
    to_h = torch.cat([grad_r, grad_z, grad_n * r], 1)
    return to_x, to_h, grad * z, to_x.sum(0), to_h.sum(0)


# The stages of SyncBatchNorm.


def _all_but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (x.dim() - 2))


@_reference("batch_norm_stats")
def _stats(x: Tensor, eps: float) -> Tensors:
    variance, mean = torch.var_mean(x, _all_but_channels(x), correction=0)
    return mean, (variance + eps).rsqrt()


@_reference("batch_norm_gather_stats_with_counts")
def _gather_stats(
    _x: Tensor,
    means: Tensor,
    scales: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> Tensors:
    total = counts.sum()
    weights = (counts / total).reshape(-1, 1)
    mean = (means * weights).sum(0)
    spreads = scales.pow(-2) - eps + (means - mean).square()
    variance = torch.where(weights > 0, spreads * weights, 0).sum(0)
    if running_mean is not None:
        running_mean.lerp_(mean.to(running_mean.dtype), momentum)
    if running_var is not None:
        running_var.lerp_((variance * total / (total - 1)).to(running_var.dtype), momentum)
    return mean, (variance + eps).rsqrt()


@_reference("batch_norm_elemt")
def _normalize(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, scale: Tensor, _eps: float
) -> Tensor:
    scale = scale if weight is None else scale * weight
    return x * _per_channel(scale, x) + _per_channel(_biased(-mean * scale, bias), x)


@_reference("batch_norm_backward_reduce")
def _backward_reduce(grad: Tensor, x: Tensor, mean: Tensor, scale: Tensor, *_: Any) -> Tensors:
    total = grad.sum(_all_but_channels(x))
    moment = (grad * (x - _per_channel(mean, x))).sum(_all_but_channels(x))
    return total, moment, moment * scale, total


@_reference("batch_norm_backward_elemt")
def _backward_normalize(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    total: Tensor,
    moment: Tensor,
    counts: Tensor,
) -> Tensor:
    count = counts.sum()
    slope = _per_channel(scale.square() * moment / count, x)
    centred = grad - _per_channel(total / count, x) - (x - _per_channel(mean, x)) * slope
    return centred * _per_channel(scale if weight is None else scale * weight, x)
