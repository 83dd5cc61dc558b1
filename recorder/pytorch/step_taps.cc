// The taps that run at every training step: on the optimizer's step and on the backward pass. They
// are all native, since with the caches as a step leaves them a Python hook costs microseconds.

#include <cstdint>
#include <exception>
#include <utility>

#include "recorder/pytorch/python_api.h"
#include "recorder/pytorch/stacks.h"
#include "recorder/shared/annotate.h"

namespace ranktape::pytorch {
namespace {

// PyTorch wraps each optimizer's step() in a function that asks four OrderedDicts for their
// `values()`: the global pre-hooks, the optimizer's own, and after the step the optimizer's
// post-hooks and the global ones (torch/optim/optimizer.py, 2.4 to 2.14). So a tap on that method
// sees a step begin and end, and knows the optimizer by the address of its own tables.
struct StepHooks {
  const PyObject* global_pre_hooks;
  const PyObject* global_post_hooks;
  PyObject* before;
  PyObject* after;
};

// The optimizer whose steps need no Python, for as long as they have the same stack.
struct FastPath {
  const PyObject* pre_hooks = nullptr;
  const PyObject* post_hooks = nullptr;
  uint64_t stack = 0;
};

// Guarded by the GIL.
StepHooks step_hooks;
FastPath fast_path;
uint64_t latest_stack = 0;
BuiltinFunction original_values = nullptr;
BuiltinFunction original_run_backward = nullptr;

thread_local const PyObject* latest_table = nullptr;

PyObject* HookFor(const PyObject* table, const PyObject* previous) {
  if (previous == step_hooks.global_pre_hooks) {
    return table == fast_path.pre_hooks ? nullptr : step_hooks.before;
  }
  if (table != step_hooks.global_post_hooks) return nullptr;
  latest_stack = PythonStackKey();
  if (previous == fast_path.post_hooks && latest_stack == fast_path.stack && latest_stack != 0) {
    ranktape_optimizer_step();
    return nullptr;
  }
  return step_hooks.after;
}

PyObject* Values(PyObject* table, void* a, void* b, void* c) {
  PyObject* hook = HookFor(table, std::exchange(latest_table, table));
  if (hook != nullptr && Py_IsInitialized() != 0) {
    PyObject* result = PyObject_CallFunctionObjArgs(hook, nullptr);
    if (result == nullptr) return nullptr;
    Py_DecRef(result);
  }
  return original_values(table, a, b, c);
}

void TryToEnterBackward() {
  try {
    EnterBackward();
  } catch (const std::exception&) {
    return;  // Autograd's threads then have no site.
  }
}

PyObject* RunBackward(PyObject* engine, void* a, void* b, void* c) {
  TryToEnterBackward();
  PyObject* result = original_run_backward(engine, a, b, c);
  LeaveBackward();
  return result;
}

}  // namespace

extern "C" {

void ranktape_torch_use_step_hooks(PyObject* global_pre_hooks, PyObject* global_post_hooks,
                                   PyObject* before, PyObject* after) {
  for (PyObject* object : {global_pre_hooks, global_post_hooks, before, after}) Py_IncRef(object);
  step_hooks = {global_pre_hooks, global_post_hooks, before, after};
}

// Says that the step just made was a whole round of the optimizer with these tables. Null for none.
void ranktape_torch_set_fast_path(const PyObject* pre_hooks, const PyObject* post_hooks) {
  fast_path = {pre_hooks, post_hooks, pre_hooks == nullptr ? 0 : latest_stack};
}

// Each takes a method's C function, and returns the one to put in its place.
BuiltinFunction ranktape_torch_tap_values(BuiltinFunction original) {
  original_values = original;
  return Values;
}

BuiltinFunction ranktape_torch_tap_backward(BuiltinFunction original) {
  original_run_backward = original;
  return RunBackward;
}

}  // extern "C"
}  // namespace ranktape::pytorch
