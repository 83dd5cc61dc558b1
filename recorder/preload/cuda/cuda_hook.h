// The macros and the helper class with which the *_hooks.cc files define a hook on a CUDA function.
//
// The CUDA runtime (cudaMalloc) and the driver (cuMemAlloc) use the same handles and error numbers,
// so one body can serve both. A runtime call that goes on into the driver is recorded only once, by
// the outer hook, which mutes the thread.
#pragma once

#include <cuda.h>
#include <nccl.h>

#include <algorithm>
#include <string_view>

#include "recorder/preload/cuda/device_calls.h"
#include "recorder/preload/cuda/driver_hooks.h"
#include "recorder/preload/cuda/driver_queries.h"

// The last argument of each macro is the hook's body: an expression that can use the function's
// parameters and `hook`, a CudaHook.
#define CUDA_HOOK_BODY(symbol, real, ...)                                    \
  {                                                                          \
    const CudaHook hook(real, #symbol, CALLER, IsPerThreadVariant(#symbol)); \
    return __VA_ARGS__;                                                      \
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

// These also hook the function's per-thread variant, in which stream 0 means the thread's own
// stream, as under nvcc's --default-stream per-thread. The variant's suffix is _ptsz, or _ptds for
// a function with no stream parameter.
#define RUNTIME_HOOKS(symbol, suffix, parameters, ...) \
  RUNTIME_HOOK(symbol, parameters, __VA_ARGS__)        \
  RUNTIME_HOOK(symbol##suffix, parameters, __VA_ARGS__)

#define DRIVER_HOOKS(symbol, suffix, since, parameters, ...) \
  DRIVER_HOOK(symbol, since, parameters, __VA_ARGS__)        \
  DRIVER_HOOK(symbol##suffix, std::max(since, 7000), parameters, __VA_ARGS__)

namespace ranktape::preload {

constexpr bool IsPerThreadVariant(std::string_view symbol) {
  return symbol.ends_with("_ptsz") || symbol.ends_with("_ptds");
}

// The runtime's addresses are pointers, and the driver's are numbers.
inline uint64_t AddressOf(const void* pointer) { return Bits(pointer); }
inline uint64_t AddressOf(CUdeviceptr address) { return address; }

// Whether this CUDA result is a failure that is not on the tape yet.
bool IsNewFailure(const char* function, int result, bool from_driver, int16_t device);

// Injects a sticky error: from now on every call on the device fails with `result`. The caller
// records the first failure.
void BreakDevice(int16_t device, int result);
[[gnu::visibility("hidden")]] extern std::atomic<bool> has_broken_device;
// Returns the error that BreakDevice set for the device, or 0.
int InjectedError(int16_t device);

// Gives the thread a LaunchCounter of the session, or a private one if all are taken.
[[gnu::cold]] LaunchCounter* TakeLaunchCounter(int16_t device);

// Sets `stream` if this argument of a launch names one.
template <typename Argument>
void FindStream(Argument argument, CUstream& stream) {
  if constexpr (std::is_same_v<Argument, CUstream>) {
    stream = argument;
  } else if constexpr (std::is_same_v<Argument, const CUlaunchConfig*>) {
    if (argument != nullptr) stream = argument->hStream;
  }
}

template <typename Result, typename... Parameters>
class CudaHook {
 public:
  static constexpr bool kIsDriver = std::is_same_v<Result, CUresult>;
  static constexpr bool kIsNccl = std::is_same_v<Result, ncclResult_t>;

  CudaHook(Result (*real)(Parameters...), const char* name, void* caller, bool is_per_thread)
      : hooked_(real, name, caller), name_(name), caller_(caller), is_per_thread_(is_per_thread) {}

  bool is_per_thread() const { return is_per_thread_; }
  void* caller() const { return caller_; }

  // Returns the current device. A driver hook asks the driver, because its caller may be the
  // runtime itself, which must not be entered again.
  [[gnu::always_inline]] int16_t Device() const {
    return kIsDriver ? DriverDevice() : CurrentDevice();
  }
  uint32_t Stack() const { return kIsDriver ? WholeStack() : hooked_.Stack(); }

  // Returns a handle that means the same stream in every entry point, per-thread variant or not.
  CUstream Named(CUstream stream) const {
    return is_per_thread_ && stream == nullptr ? CU_STREAM_PER_THREAD : stream;
  }

  // Call, Checked and Opening are as in Hooked (device_calls.h), and also return injected errors.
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

  // Like Checked, for a call that puts work on a stream and so blocks if the GPU's queue is full.
  [[gnu::always_inline]] Result Launching(std::type_identity_t<Parameters>... arguments) const {
    // A quiet thread's launches are no part of its program, but they block it all the same.
    if (session == nullptr || thread.muted != (thread.is_quiet ? 1 : 0)) return Call(arguments...);
    if (thread.launches == nullptr) [[unlikely]]
      thread.launches = TakeLaunchCounter(Device());
    CUstream stream = nullptr;
    (FindStream(arguments, stream), ...);
    thread.launches->stream.store(Bits(Named(stream)), std::memory_order_relaxed);
    std::atomic<uint64_t>& count = thread.launches->count;
    const uint64_t before = count.load(std::memory_order_relaxed);
    count.store(before + 1, std::memory_order_relaxed);
    const Result result = Call(arguments...);
    count.store(before + 2, std::memory_order_relaxed);
    if (result != 0 && Recording()) [[unlikely]]
      Failed(result);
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
  bool is_per_thread_;
};

// Makes and records a call in which the thread waits for `target`, which by default is a stream.
template <typename Hook, typename... Arguments>
auto Wait(const Hook& hook, Record target, Arguments... arguments) {
  if (!Recording()) return hook.Call(arguments...);
  target.kind = Kind::kSync;
  target.stack = hook.Stack();
  target.device = hook.Device();
  return hook.Opening(target, arguments...);
}

}  // namespace ranktape::preload
