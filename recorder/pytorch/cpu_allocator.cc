#include "recorder/pytorch/cpu_allocator.h"

#include <atomic>
#include <cerrno>
#include <cstddef>

#include "recorder/pytorch/gloo/waits.h"
#include "recorder/pytorch/patch.h"
#include "recorder/shared/gloo_calls.h"

namespace ranktape::pytorch {
namespace {

std::atomic<bool> offering;
int (*original_allocate)(void** pointer, size_t alignment, size_t bytes);
void (*original_free)(void* pointer);

// libc10 calls this for tensors alone, and turns a failure into its own error.
int Allocate(void** pointer, size_t alignment, size_t bytes) {
  if (!offering || IsInsideGloo()) return original_allocate(pointer, alignment, bytes);
  if (ranktape_before_tensor(bytes, 0) != RANKTAPE_GO_ON) {
    ranktape_tensor_allocated(nullptr, bytes, 0);
    return ENOMEM;
  }
  const int error = original_allocate(pointer, alignment, bytes);
  if (error == 0) ranktape_adapter_holds(*pointer, bytes);
  return error;
}

void Free(void* pointer) {
  ranktape_adapter_holds(pointer, 0);
  original_free(pointer);
}

}  // namespace

bool OfferCpuTensors(bool on) {
  offering = on;
  if (!on || !ranktape_adapter_has_faults(kMemoryFaults)) return true;
  static const bool is_hooked = [] {
    void* library = LoadedLibrary("libc10.so");
    return library != nullptr &&
           HookImport(library, "posix_memalign", Allocate, original_allocate) &&
           (!ranktape_adapter_has_faults(kLimits) ||
            HookImport(library, "free", Free, original_free));
  }();
  return is_hooked;
}

}  // namespace ranktape::pytorch
