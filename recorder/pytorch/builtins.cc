// What Python calls at every step, as builtin functions. With the caches as a training step leaves
// them, a call through ctypes costs several microseconds. `native.builtin` binds these.

#include <cstdint>
#include <exception>

#include "recorder/annotate.h"
#include "recorder/pytorch/stacks.h"

extern "C" void* PyBool_FromLong(long value);

namespace ranktape::pytorch {
namespace {

struct Step {
  const void* optimizer = nullptr;
  uint64_t stack = 0;
  bool operator==(const Step&) const = default;
};
// Guarded by the GIL.
Step latest_step;
bool is_repeatable = false;

}  // namespace

// Each takes one object and returns a bool.
extern "C" {

// Records the step, if the one before it was repeatable and had the same optimizer and stack.
void* ranktape_torch_repeat_step(void* /*module*/, const void* optimizer) {
  const Step step{optimizer, PythonStackKey()};
  is_repeatable = is_repeatable && step.stack != 0 && step == latest_step;
  latest_step = step;
  if (is_repeatable) ranktape_optimizer_step();
  return PyBool_FromLong(is_repeatable ? 1 : 0);
}

// Says that the step just made was a whole round.
void* ranktape_torch_allow_repeats(void* /*module*/, const void* optimizer) {
  is_repeatable = latest_step.optimizer == optimizer;
  return PyBool_FromLong(1);
}

void* ranktape_torch_enter_backward(void* /*module*/, void* /*unused*/) {
  try {
    EnterBackward();
    return PyBool_FromLong(1);
  } catch (const std::exception&) {
    return PyBool_FromLong(0);
  }
}

void* ranktape_torch_leave_backward(void* /*module*/, void* /*unused*/) {
  LeaveBackward();
  return PyBool_FromLong(1);
}

}  // extern "C"
}  // namespace ranktape::pytorch
