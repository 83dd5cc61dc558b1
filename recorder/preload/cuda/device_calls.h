// What the CUDA and NCCL hooks share: a call is on the tape before it is made, its result after.
#pragma once

#include <cuda_runtime_api.h>

#include <type_traits>

#include "recorder/preload/cuda/driver_queries.h"
#include "recorder/preload/journal.h"
#include "recorder/preload/loader/real.h"
#include "recorder/preload/stacks/stacks.h"

// A hook's view of the real function, its name and its caller.
#define HOOKED(name) ::ranktape::preload::Hooked(REAL(name), #name, CALLER)

namespace ranktape::preload {

// Asked each time, since a job can change it through a copy of the runtime that no hook sees.
[[gnu::always_inline]] inline int16_t CurrentDevice() {
  const auto real = REAL(cudaGetDevice);
  if (real == nullptr) [[unlikely]]
    return DriverDevice();
  int device = 0;
  Muted(real, &device);
  return static_cast<int16_t>(device);
}

// Records a result that is a failure.
[[gnu::cold]] void NoteResult(const char* function, int result, void* caller, int16_t device);

template <typename Handle>
uint64_t Bits(Handle handle) {
  return reinterpret_cast<uint64_t>(handle);
}

template <typename Result, typename... Parameters>
class Hooked {
 public:
  Hooked(Result (*real)(Parameters...), const char* name, void* caller)
      : real_(real), name_(name), caller_(caller) {}

  uint32_t Stack() const { return QuickStack(caller_); }
  void* function() const { return reinterpret_cast<void*>(real_); }

  // Only passes the call on.
  [[gnu::always_inline]] Result Call(std::type_identity_t<Parameters>... arguments) const {
    // The library lacks what we export. Both libraries have an "internal error" of this number.
    if (real_ == nullptr) [[unlikely]]
      return static_cast<Result>(3);
    return Muted(real_, arguments...);
  }

  // Records it if it fails.
  Result Checked(std::type_identity_t<Parameters>... arguments) const {
    const Result result = Call(arguments...);
    if (result != 0 && Recording()) NoteResult(name_, result, caller_, CurrentDevice());
    return result;
  }

  // Records a result that is a failure.
  Result Noted(Result result, int16_t device) const {
    if (result != 0) NoteResult(name_, result, caller_, device);
    return result;
  }

  // Records it, as one that may never return.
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
