"""Keeps PyTorch away from cuDNN and fused attention, whose ops have no CPU twin."""

from collections.abc import Callable

import torch

_FIXED = {
    "_set_cudnn_enabled": False,
    "_set_sdp_use_flash": False,
    "_set_sdp_use_mem_efficient": False,
    "_set_sdp_use_cudnn": False,
    "_set_sdp_use_math": True,
}


def _always(setter: Callable[[bool], None], value: bool) -> Callable[[bool], None]:
    return lambda _requested: setter(value)


def keep_to_plain_kernels() -> None:
    """Fixes the switches, since many jobs turn these backends on themselves."""
    for name, value in _FIXED.items():
        setter = getattr(torch._C, name)
        setter(value)
        setattr(torch._C, name, _always(setter, value))
    # Its fast path for inference packs padded batches into nested tensors.
    torch.backends.mha.set_fastpath_enabled(False)
    # This property took its setter before we replaced it.
    vars(type(torch.backends.cudnn))["enabled"].setter = torch._C._set_cudnn_enabled
