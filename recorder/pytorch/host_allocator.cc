#include "recorder/pytorch/host_allocator.h"

#include <atomic>
#include <cerrno>
#include <cstddef>

#include "recorder/host_calls.h"
#include "recorder/pytorch/gloo_waits.h"
#include "recorder/pytorch/patch.h"

namespace ranktape::pytorch {
namespace {

std::atomic<bool> offering;
int (*original_allocate)(void** pointer, size_t alignment, size_t bytes);

// libc10 calls this for tensors alone, and turns a failure into its own error.
int Allocate(void** pointer, size_t alignment, size_t bytes) {
  if (!offering || IsInsideGloo() || ranktape_before_tensor(bytes, 0) == RANKTAPE_GO_ON) {
    return original_allocate(pointer, alignment, bytes);
  }
  ranktape_tensor_allocated(nullptr, bytes, 0);
  return ENOMEM;
}

}  // namespace

bool OfferHostTensors(bool on) {
  offering = on;
  if (!on || !ranktape_host_wants_allocations()) return true;
  static const bool is_hooked = [] {
    void* library = LoadedLibrary("libc10.so");
    return library != nullptr && HookImport(library, "posix_memalign", Allocate, original_allocate);
  }();
  return is_hooked;
}

}  // namespace ranktape::pytorch
