// How a hook on CUDA is defined. The runtime and the driver have the same handles and error
// numbers, so one body serves both. A call that passes through both is recorded by the outer hook,
// which mutes the thread.
#pragma once

#include <cuda.h>
#include <nccl.h>

#include <algorithm>
#include <string_view>

#include "recorder/preload/cuda/device_calls.h"
#include "recorder/preload/cuda/driver_hooks.h"
#include "recorder/preload/cuda/driver_queries.h"

// Each of these takes a body that sees the parameters and `hook`, a CudaHook.
#define CUDA_HOOK_BODY(symbol, real, ...)                        \
  {                                                              \
    const CudaHook hook(real, #symbol, CALLER, IsTwin(#symbol)); \
    return __VA_ARGS__;                                          \
  }

#define RUNTIME_HOOK(symbol, parameters, ...) \
  RANKTAPE_HOOK cudaError_t symbol parameters CUDA_HOOK_BODY(symbol, REAL(symbol), __VA_ARGS__)

// `since` is the CUDA version from which cuGetProcAddress means this symbol by its plain name.
//
// A job that links the driver gets the export, which calls the next definition. One that looks the
// function up gets a second copy, which calls what the look-up found. With a single copy, another
// interposer that looks up the driver's function would be led back to itself.
#define DRIVER_HOOK(symbol, since, parameters, ...)                                    \
  RANKTAPE_HOOK CUresult symbol parameters CUDA_HOOK_BODY(                             \
      symbol, REAL(symbol), __VA_ARGS__) static CUresult LookedUp_##symbol parameters; \
  __attribute__((section("ranktape_driver_hooks"), used,                               \
                 aligned(8))) static DriverHook entry_##symbol = {                     \
      #symbol, since, [] { return reinterpret_cast<void*>(LookedUp_##symbol); }};      \
  static CUresult LookedUp_##symbol parameters CUDA_HOOK_BODY(                         \
      symbol, reinterpret_cast<decltype(&symbol)>(entry_##symbol.real.load()), __VA_ARGS__)

// These add the twin in which stream 0 is the thread's own, as under nvcc's
// --default-stream per-thread. Its suffix is _ptsz, or _ptds where the stream is implied.
#define RUNTIME_HOOKS(symbol, suffix, parameters, ...) \
  RUNTIME_HOOK(symbol, parameters, __VA_ARGS__)        \
  RUNTIME_HOOK(symbol##suffix, parameters, __VA_ARGS__)

#define DRIVER_HOOKS(symbol, suffix, since, parameters, ...) \
  DRIVER_HOOK(symbol, since, parameters, __VA_ARGS__)        \
  DRIVER_HOOK(symbol##suffix, std::max(since, 7000), parameters, __VA_ARGS__)

namespace ranktape::preload {

constexpr bool IsTwin(std::string_view symbol) {
  return symbol.ends_with("_ptsz") || symbol.ends_with("_ptds");
}

// The runtime's addresses are pointers, and the driver's are numbers.
inline uint64_t AddressOf(const void* pointer) { return Bits(pointer); }
inline uint64_t AddressOf(CUdeviceptr address) { return address; }

// Whether this result of CUDA's is a failure that the tape does not have yet.
bool IsNewFailure(const char* function, int result, bool from_driver, int16_t device);

// From now on the device's calls fail with this sticky error, which the caller puts on the tape.
void BreakDevice(int16_t device, int result);
[[gnu::visibility("hidden")]] extern std::atomic<bool> has_broken_device;
// That error, or 0.
int InjectedError(int16_t device);

template <typename Result, typename... Parameters>
class CudaHook {
 public:
  static constexpr bool kIsDriver = std::is_same_v<Result, CUresult>;
  static constexpr bool kIsNccl = std::is_same_v<Result, ncclResult_t>;

  CudaHook(Result (*real)(Parameters...), const char* name, void* caller, bool is_twin)
      : hooked_(real, name, caller), name_(name), caller_(caller), is_twin_(is_twin) {}

  bool is_twin() const { return is_twin_; }
  void* caller() const { return caller_; }

  // The driver's caller may be the runtime itself, which must not be entered again.
  [[gnu::always_inline]] int16_t Device() const {
    return kIsDriver ? DriverDevice() : CurrentDevice();
  }
  uint32_t Stack() const { return kIsDriver ? WholeStack() : hooked_.Stack(); }

  // The handle that means the same stream in every entry point.
  CUstream Named(CUstream stream) const {
    return is_twin_ && stream == nullptr ? CU_STREAM_PER_THREAD : stream;
  }

  // These three are as in Hooked.
  Result Call(std::type_identity_t<Parameters>... arguments) const {
    if (!kIsNccl && has_broken_device.load(std::memory_order_relaxed) && Recording()) [[unlikely]] {
      if (const int error = InjectedError(Device())) return static_cast<Result>(error);
    }
    return hooked_.Call(arguments...);
  }

  Result Checked(std::type_identity_t<Parameters>... arguments) const {
    const Result result = Call(arguments...);
    if (result != 0 && Recording()) Failed(result);
    return result;
  }

  [[gnu::always_inline]] Result Opening(const Record& record,
                                        std::type_identity_t<Parameters>... arguments) const {
    const uint64_t sequence = Emit(record);
    const Result result = Call(arguments...);
    record.kind == Kind::kFree ? EmitReturnedSoon(sequence, result)
                               : EmitReturned(sequence, result);
    if (result != 0) Failed(result);
    return result;
  }

  void Failed(int result) const {
    if (!kIsNccl && result == CUDA_ERROR_NOT_READY) return;
    const int16_t device = Device();
    if (kIsNccl || IsNewFailure(name_, result, kIsDriver, device)) {
      NoteResult(name_, result, caller_, device);
    }
  }

 private:
  Hooked<Result, Parameters...> hooked_;
  const char* name_;
  void* caller_;
  bool is_twin_;
};

// Records a call in which the host waits for `target`: by default, for its stream.
template <typename Hook, typename... Arguments>
auto Wait(const Hook& hook, Record target, Arguments... arguments) {
  if (!Recording()) return hook.Call(arguments...);
  target.kind = Kind::kSync;
  target.stack = hook.Stack();
  target.device = hook.Device();
  return hook.Opening(target, arguments...);
}

}  // namespace ranktape::preload
