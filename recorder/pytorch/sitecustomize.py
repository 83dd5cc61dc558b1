"""Loads ranktape's PyTorch adapter into a recorded job, with no change to the job's code.

The preload library puts this folder on the path of every Python that the job starts, and Python
runs a module named sitecustomize at start-up. This one loads `ranktape_torch` once the job has
imported torch, or has died of an exception. It also runs the job's own sitecustomize, if any. If
another sitecustomize comes first on the path, PyTorch 2.5 and later load the adapter through its
entry point instead.

Every Python in the job runs this file, so it imports very little and keeps to the syntax of 2.7.
"""

import atexit
import os
import sys

_FOLDER = os.path.dirname(__file__)


class _OwnFinder:
    """Stands in for this folder on sys.path.

    There it would hide a module of the job's own, and put the adapter in `pip freeze`.
    """

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> object
        if name not in ("ranktape", "ranktape_torch"):
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [_FOLDER])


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
    if _FOLDER not in sys.path:
        return
    own = sys.modules.pop(__name__)
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if sys.version_info >= (3, 8):  # noqa: UP036
    sys.meta_path.insert(0, _TorchFinder())  # type: ignore[arg-type]
    atexit.register(_report_uncaught)
    sys.meta_path.append(_OwnFinder())  # type: ignore[arg-type]
_run_the_hidden_one()
