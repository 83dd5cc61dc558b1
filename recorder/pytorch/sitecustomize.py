"""Loads ranktape's adapter once the job has imported torch, or has died of an exception.

PyTorch does the first itself from 2.5 on, unless TORCH_DEVICE_BACKEND_AUTOLOAD=0. Every Python in
the job runs this file, so it imports next to nothing and keeps to the syntax of 2.7.
"""

import atexit
import os
import sys


class _TorchFinder:
    """Finds nothing by itself. It only adds a step to the loader that another finder gives."""

    is_asking = False

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> object
        # A reload has a target, and must get a new spec.
        if name != "torch" or target is not None or self.is_asking:
            return None
        import importlib.util

        self.is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_asking = False
        # Other kinds of loader serve several modules.
        if spec is not None and getattr(spec.loader, "name", None) == name:
            self._extend(spec.loader)
        return spec

    def _extend(self, loader):
        # type: (object) -> None
        def exec_module(module):
            # type: (object) -> None
            vars(loader).pop("exec_module", None)
            loader.exec_module(module)  # type: ignore[attr-defined]
            if self in sys.meta_path:  # type: ignore[comparison-overlap]
                sys.meta_path.remove(self)  # type: ignore[arg-type]
            try:
                import ranktape_torch
            except Exception:
                return
            ranktape_torch.load()

        vars(loader)["exec_module"] = exec_module


def _report_uncaught():
    # type: () -> None
    """Serves jobs without PyTorch. A hook in sys.excepthook would make some libraries warn."""
    if hasattr(sys, "last_value"):
        try:
            from ranktape_torch import exceptions

            exceptions.report_uncaught()
        except Exception:
            return


def _run_the_hidden_one():
    # type: () -> None
    """Python imports only the first sitecustomize on its path, and the job may have its own."""
    folder = os.path.dirname(__file__)
    places = [(i, entry) for i, entry in enumerate(sys.path) if entry == folder]
    if not places:
        return
    own = sys.modules.pop(__name__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)
        for place in places:
            sys.path.insert(*place)


if sys.version_info >= (3, 8):  # noqa: UP036
    sys.meta_path.insert(0, _TorchFinder())  # type: ignore[arg-type]
    atexit.register(_report_uncaught)
_run_the_hidden_one()
