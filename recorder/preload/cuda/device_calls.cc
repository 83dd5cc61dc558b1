#include "recorder/preload/cuda/device_calls.h"

#include <nccl.h>

#include <cstring>

#include "recorder/preload/loader/libraries.h"

namespace ranktape::preload {

namespace {

// The text of NCCL's latest warning, which it keeps whatever NCCL_DEBUG says.
const char* LastNcclError() {
  const auto last_error = REAL(ncclGetLastError);
  return last_error != nullptr ? Muted(last_error, nullptr) : nullptr;
}

}  // namespace

void NoteResult(const char* function, int result, void* caller, int16_t device) {
  const bool is_nccl = std::strncmp(function, "nccl", 4) == 0;
  const bool is_failure = is_nccl
                              ? result != ncclInProgress
                              : result != cudaErrorNotReady && result != cudaErrorCudartUnloading;
  if (!is_failure) return;
  // The cause may be a library that was not found, and the job may abort next.
  SettleOpening();
  Emit({.stack = QuickStack(caller),
        .text = TextId(function),
        .result = result,
        .number = is_nccl ? TextId(LastNcclError()) : 0,
        .kind = Kind::kError,
        .flags = static_cast<Flags>(is_nccl ? kNccl : 0),
        .device = device});
}

}  // namespace ranktape::preload
