"""The PyTorch adapter, which runs inside a recorded job.

The preload library sees only CUDA, NCCL and file calls. This package adds what only PyTorch knows:
Python stacks, tensor shapes, process group names, Gloo's calls, tensor allocations and optimizer
steps. `import torch` calls `load`, through sitecustomize.py or else the `torch.backends` entry
point. Each module is installed separately, so one that fails does not stop the others.
"""

import contextlib
import ctypes

_loaded = False


def load() -> None:
    """Installs each part that it can. Cheap, since launchers and helpers import torch too."""
    global _loaded
    # An exception here would break `import torch`.
    with contextlib.suppress(Exception):
        if not _loaded and hasattr(ctypes.CDLL(None), "ranktape_notice"):
            _loaded = True
            _install()


def load_without_torch() -> None:
    """Installs the parts that any Python program can have."""
    from ranktape_torch import exceptions, guard, stacks

    for subject, install in (
        ("Python sites", stacks.follow_threads),
        ("exceptions", exceptions.install),
    ):
        with guard.recording(subject):
            install()


def _install() -> None:
    from ranktape_torch import (
        compiled,
        exceptions,
        groups,
        guard,
        stacks,
        state,
        steps,
        taps,
        tensors,
        threads,
    )

    for subject, install in (
        (compiled.SUBJECT, taps.hide_from_compiler),
        ("Python sites", stacks.install),
        ("the sites of backward passes", stacks.follow_backward),
        (groups.SUBJECT, groups.install),
        (tensors.SUBJECT, tensors.install),
        (state.SUBJECT, state.install),
        (steps.SUBJECT, steps.install),
        (compiled.SUBJECT, compiled.install),
        (threads.SUBJECT, threads.install),
        ("exceptions", exceptions.install),
    ):
        with guard.recording(subject):
            install()
