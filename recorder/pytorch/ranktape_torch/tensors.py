"""Turns on the native hooks in PyTorch's allocators, at the right moments.

allocator.cc records CUDA tensors. cpu_allocator.cc lets a fault fail a CPU tensor in a job that
uses no GPU.
"""

from __future__ import annotations

from ranktape_torch import guard, native, taps

SUBJECT = "tensors"


def install() -> None:
    import torch

    if torch.version.cuda is None:
        return
    torch.cuda._lazy_call(taps.uncompiled(SUBJECT, _confirm))
    # Not left until CUDA starts in Python, since C++ may allocate before that, as in a barrier.
    native.adapter().ranktape_torch_hook_allocator()


def follow_world(on_cpu: bool) -> None:
    """In a job on Gloo alone, an `oom` fault fails a CPU tensor, unless CUDA starts."""
    import torch

    with guard.recording("CPU tensors"):
        offers = on_cpu and not torch.cuda.is_initialized()
        if not native.adapter().ranktape_torch_offer_cpu_tensors(offers):
            raise guard.UnsupportedError("no fault can fail them, since their allocator is unknown")


def _confirm() -> None:
    import torch

    native.adapter().ranktape_torch_offer_cpu_tensors(False)
    guard.report_losses()
    with guard.recording(SUBJECT):
        caches = getattr(torch._C, "_cuda_cudaCachingAllocator_is_enabled", lambda: True)()
        if not native.adapter().ranktape_torch_confirm_allocator(caches):
            raise guard.UnsupportedError(
                "the job's allocator is not a known release of PyTorch's caching allocator, so "
                "device allocations stand in for them"
            )
