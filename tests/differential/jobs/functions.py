"""Prints what a program can find out about the functions that the recorder taps."""

import concurrent.futures._base
import copy
import cProfile
import inspect
import multiprocessing.process
import pickle
import queue
import sys
import threading
import traceback
import warnings
from concurrent import futures


def tapped_without_torch():
    return [
        sys.exit,
        sys.excepthook,
        threading.excepthook,
        type(exit).__call__,
        multiprocessing.process.BaseProcess._bootstrap,
        futures.wait,
        futures.Future.result,
        futures.Future.exception,
        futures.Future.done,
        futures.ThreadPoolExecutor.submit,
        queue.Queue.get,
        queue.Queue.join,
        threading.Thread.join,
        threading.Thread.is_alive,
        threading.Event.wait,
    ]


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error).__name__


def describe(function):
    print(type(function).__name__, function.__module__, function.__qualname__)
    print(" ", attempt(pickle.dumps, function), attempt(copy.deepcopy, function) is function)
    print(" ", attempt(lambda: pickle.loads(pickle.dumps(function)) is function))
    print(" ", attempt(inspect.signature, function), getattr(function, "__dict__", {}).keys())
    print(" ", attempt(lambda: inspect.getfullargspec(function)[:5]))
    print(" ", attempt(lambda: (inspect.getfile(function), inspect.getsourcelines(function))))


def show_failure(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except BaseException:
        traceback.print_exc()


class Stacked(queue.Queue):
    def _get(self):
        traceback.print_stack()
        warnings.warn("from the caller of get", stacklevel=3)


def profile():
    """A profiler must see each frame start before it ends, however it ends."""
    depths = [0]

    def follow(_frame, event, _argument):
        depths.append(depths[-1] + {"call": 1, "return": -1}.get(event, 0))

    def work():
        attempt(queue.Queue().get, False)
        threading.main_thread().is_alive()

    sys.setprofile(follow)
    work()
    sys.setprofile(None)
    print("depths", min(depths), depths[-1])
    cProfile.Profile().runcall(work)


early = tapped_without_torch()
import torch  # noqa: E402

c10d = torch.distributed.distributed_c10d
store = torch.distributed.HashStore()
print([a is b for a, b in zip(early, tapped_without_torch())])  # noqa: B905
print(futures.wait is concurrent.futures._base.wait, sys.excepthook is sys.__excepthook__)
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
for function in [
    *early,
    torch.nn.Module.load_state_dict,
    torch.optim.Optimizer.load_state_dict,
    torch.autograd._engine_run_backward,
    torch._C.Future.wait,
    torch._C.Future.then,
    torch._C._collect_all,
    c10d.Work.get_future,
    c10d.ProcessGroupGloo.__init__,
    c10d._new_process_group_helper,
    c10d._register_process_group,
    c10d._update_default_pg,
]:
    describe(function)

model = torch.nn.Linear(2, 2)
optimizer = torch.optim.Adam(model.parameters())
model(torch.ones(2)).sum().backward()
optimizer.step()
restored, again = pickle.loads(pickle.dumps((model, optimizer)))
again.step()
print(sorted(vars(again)), sorted(vars(restored)), sorted(vars(copy.deepcopy(optimizer))))

show_failure(queue.Queue().get, timeout=0)
show_failure(queue.Queue().get, unknown=0)
show_failure(model.load_state_dict, {})
show_failure(model.load_state_dict)
show_failure(optimizer.load_state_dict, {})
show_failure(torch.ones(1).backward)
show_failure(torch.distributed.new_group, backend="unknown")
show_failure(sys.exit, 3)
show_failure(exit, 4)
failed = torch.futures.Future()
failed.set_exception(ValueError("failed"))
show_failure(failed.wait)
with futures.ThreadPoolExecutor(1) as pool:
    show_failure(pool.submit(sys.exit, 5).result)
    stop = pickle.loads(pickle.dumps(pool.submit(sys.exit, 6).exception()))
    print(repr(stop), vars(stop))
stacked = Stacked()
stacked.put(1)
stacked.get()
profile()

sys.stdout.flush()
for kind in (threading.Thread, multiprocessing.get_context("fork").Process):
    child = kind(target=model.load_state_dict, args=[{}], name="child")
    child.start()
    child.join()
torch.distributed.destroy_process_group()
