// What the Python package calls through ctypes, with the GIL held. `ranktape_torch/native.py`
// declares the same functions.

#include <cstddef>
#include <cstdint>
#include <exception>

#include "recorder/pytorch/allocator.h"
#include "recorder/pytorch/backends.h"
#include "recorder/pytorch/stacks.h"

namespace ranktape::pytorch {
namespace {

// An exception that reached ctypes would end the job.
template <typename Action>
bool Attempt(Action action) {
  try {
    return action();
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

extern "C" {

bool ranktape_torch_start_stacks() { return InstallStackSource(); }

bool ranktape_torch_enter_backward() {
  return Attempt([] {
    EnterBackward();
    return true;
  });
}

void ranktape_torch_leave_backward() { LeaveBackward(); }

bool ranktape_torch_watch_backend(uintptr_t holder, const char* group) {
  return Attempt([&] { return WatchBackend(holder, group); });
}

bool ranktape_torch_hook_allocator() { return HookAllocator(); }

bool ranktape_torch_confirm_allocator(bool caches) { return ConfirmAllocator(caches); }

}  // extern "C"
}  // namespace ranktape::pytorch
