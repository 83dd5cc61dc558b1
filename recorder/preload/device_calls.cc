#include "recorder/preload/device_calls.h"

#include <nccl.h>

#include <cstring>

namespace ranktape::preload {

void NoteResult(const char* function, int result, void* caller, int16_t device) {
  const bool is_nccl = std::strncmp(function, "nccl", 4) == 0;
  const bool is_failure = is_nccl
                              ? result != ncclInProgress
                              : result != cudaErrorNotReady && result != cudaErrorCudartUnloading;
  if (!is_failure) return;
  Emit({.stack = QuickStack(caller),
        .text = TextId(function),
        .result = result,
        .kind = Kind::kError,
        .flags = static_cast<Flags>(is_nccl ? kNccl : 0),
        .device = device});
}

}  // namespace ranktape::preload
