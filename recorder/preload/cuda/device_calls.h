// The helper through which a CUDA or NCCL hook calls the real function. A call that can block is
// recorded before it is made, and its result afterwards, so a call that never returns is on the
// tape too.
#pragma once

#include <cuda_runtime_api.h>

#include <type_traits>

#include "recorder/preload/cuda/driver_queries.h"
#include "recorder/preload/loader/real.h"
#include "recorder/preload/ring_writer.h"
#include "recorder/preload/stacks/stacks.h"

// Makes the Hooked for the function `name`. Use it in the body of that function's hook.
#define HOOKED(name) ::ranktape::preload::Hooked(REAL(name), #name, CALLER)

namespace ranktape::preload {

// Asks CUDA each time, because a job can change the device through a copy of the runtime that no
// hook sees.
[[gnu::always_inline]] inline int16_t CurrentDevice() {
  const auto real = REAL(cudaGetDevice);
  if (real == nullptr) [[unlikely]]
    return DriverDevice();
  int device = 0;
  Muted(real, &device);
  return static_cast<int16_t>(device);
}

// Records that `function` failed with `result`.
[[gnu::cold]] void NoteResult(const char* function, int result, void* caller, int16_t device);

template <typename Handle>
uint64_t Bits(Handle handle) {
  return reinterpret_cast<uint64_t>(handle);
}

// The real function behind a hook, with its name and the address that the hook was called from.
template <typename Result, typename... Parameters>
class Hooked {
 public:
  Hooked(Result (*real)(Parameters...), const char* name, void* caller)
      : real_(real), name_(name), caller_(caller) {}

  uint32_t Stack() const { return QuickStack(caller_); }
  void* function() const { return reinterpret_cast<void*>(real_); }

  // Calls the real function, and records nothing.
  [[gnu::always_inline]] Result Call(std::type_identity_t<Parameters>... arguments) const {
    // We export a function that this release of the library lacks. Both libraries have an internal
    // error with this number.
    if (real_ == nullptr) [[unlikely]]
      return static_cast<Result>(3);
    return Muted(real_, arguments...);
  }

  // Calls the real function, and records only a failure.
  Result Checked(std::type_identity_t<Parameters>... arguments) const {
    const Result result = Call(arguments...);
    if (result != 0 && Recording()) NoteResult(name_, result, caller_, CurrentDevice());
    return result;
  }

  // Returns `result`, and records it if it is a failure.
  Result Noted(Result result, int16_t device) const {
    if (result != 0) NoteResult(name_, result, caller_, device);
    return result;
  }

  // Writes `record`, calls the real function, and then writes a `returned` record with its result.
  [[gnu::always_inline]] Result Opening(const Record& record,
                                        std::type_identity_t<Parameters>... arguments) const {
    const uint64_t sequence = Emit(record);
    const Result result = Call(arguments...);
    EmitReturned(sequence, result);
    if (result != 0) NoteResult(name_, result, caller_, record.device);
    return result;
  }

 private:
  Result (*real_)(Parameters...);
  const char* name_;
  void* caller_;
};

}  // namespace ranktape::preload
