// Device allocations and frees, and the `oom` fault.

#include <nccl.h>

#include <utility>

#include "recorder/preload/annotations.h"
#include "recorder/preload/device_calls.h"

namespace ranktape::preload {
namespace {

// No device has this much. Asking for it gets the runtime's own error, with its own side effects.
constexpr size_t kImpossibleBytes = size_t{1} << 56;

Flags Layer(Flags flags) { return flags | (allocations_are_segments ? kSegment : 0); }

// Only after an allocation, so that asking never creates a context.
void NoteCapacity(int16_t device) {
  static std::atomic<uint64_t> noted{0};
  const uint64_t bit = uint64_t{1} << (device & 63);
  const auto real = REAL(cudaMemGetInfo);
  size_t free = 0;
  size_t total = 0;
  if ((noted.fetch_or(bit) & bit) == 0 && real != nullptr &&
      Muted(real, &free, &total) == cudaSuccess) {
    Emit({.amount = total, .kind = Kind::kCapacity, .device = device});
  }
}

template <typename Hook, typename... Rest>
auto Allocate(const Hook& hook, const char* name, Record record, void** pointer, size_t bytes,
              Rest... rest) {
  if (!Recording() || bytes == 0) return hook.Call(pointer, bytes, rest...);
  record.kind = Kind::kAlloc;
  record.amount = bytes;
  record.flags = Layer(record.flags);
  record.device = CurrentDevice();
  record.stack = WholeStack();
  annotations.outcome = allocations_are_segments ? annotations.outcome : RANKTAPE_GO_ON;
  const bool refused =
      annotations.refuses_allocations ||
      ((record.flags & kSegment) == 0 && OfferAllocation(record.device, bytes) != RANKTAPE_GO_ON);

  const uint64_t sequence = Emit(record);
  const auto result = hook.Call(pointer, refused ? kImpossibleBytes : bytes, rest...);
  // NCCL reports every failure of CUDA's alike.
  constexpr bool kIsNccl = std::is_same_v<decltype(result), const ncclResult_t>;
  const bool ran_out =
      result != 0 &&
      (refused || static_cast<int>(result) ==
                      (kIsNccl ? int{ncclUnhandledCudaError} : int{cudaErrorMemoryAllocation}));
  EmitReturned(sequence, ran_out ? int{cudaErrorMemoryAllocation} : result,
               result == 0 ? Bits(*pointer) : 0);
  if (result != 0 && !ran_out) NoteResult(name, result, nullptr, record.device);
  if (result == 0 && (record.flags & kPooled) == 0) NoteCapacity(record.device);
  return result;
}

template <typename Hook, typename... Rest>
auto Free(const Hook& hook, Record record, void* pointer, Rest... rest) {
  if (!Recording() || pointer == nullptr) return hook.Call(pointer, rest...);
  record.kind = Kind::kFree;
  record.object = Bits(pointer);
  record.flags = Layer(record.flags);
  record.device = CurrentDevice();
  record.stack = hook.Stack();
  return hook.Opening(record, pointer, rest...);
}

}  // namespace

// It shows which rank a process was going to be, if it dies before it joins a communicator, and
// which threads may yet make calls.
RANKTAPE_HOOK cudaError_t cudaSetDevice(int device) {
  const cudaError_t result = HOOKED(cudaSetDevice).Checked(device);
  if (result == cudaSuccess && Recording() && !std::exchange(thread.has_device, true)) {
    Emit({.kind = Kind::kCapacity, .device = static_cast<int16_t>(device)});
  }
  return result;
}

RANKTAPE_HOOK cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return Allocate(HOOKED(cudaMalloc), __func__, {}, pointer, bytes);
}
RANKTAPE_HOOK cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  return Allocate(HOOKED(cudaMallocManaged), __func__, {}, pointer, bytes, flags);
}
RANKTAPE_HOOK cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  return Allocate(HOOKED(cudaMallocAsync), __func__, {.stream = Bits(stream), .flags = kPooled},
                  pointer, bytes, stream);
}
RANKTAPE_HOOK cudaError_t cudaFree(void* pointer) { return Free(HOOKED(cudaFree), {}, pointer); }
RANKTAPE_HOOK cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return Free(HOOKED(cudaFreeAsync), {.stream = Bits(stream), .flags = kPooled}, pointer, stream);
}
RANKTAPE_HOOK ncclResult_t ncclMemAlloc(void** pointer, size_t bytes) {
  return Allocate(HOOKED(ncclMemAlloc), __func__, {}, pointer, bytes);
}
RANKTAPE_HOOK ncclResult_t ncclMemFree(void* pointer) {
  return Free(HOOKED(ncclMemFree), {}, pointer);
}

}  // namespace ranktape::preload
