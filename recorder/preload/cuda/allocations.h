// The code that all hooks on allocations share, such as those on cudaMalloc, cuMemCreate and
// ncclMemAlloc. It records the allocation, and makes it fail if a memory fault says so.
#pragma once

#include "recorder/preload/annotations.h"
#include "recorder/preload/cuda/cuda_hook.h"
#include "recorder/preload/ranks.h"

namespace ranktape::preload {

// Has one bit for each device whose total memory is already on the tape.
[[gnu::visibility("hidden")]] extern std::atomic<uint64_t> noted_capacities;
[[gnu::cold]] void EmitCapacity(int16_t device);

// Records a device's total memory, the first time that it is called for that device.
[[gnu::always_inline]] inline void NoteCapacity(int16_t device) {
  const uint64_t bit = uint64_t{1} << (device & 63);
  if ((noted_capacities.load(std::memory_order_relaxed) & bit) != 0) [[likely]]
    return;
  if ((noted_capacities.fetch_or(bit) & bit) == 0) EmitCapacity(device);
}

// Marks device memory as a segment of a tensor cache, while a framework reports its own tensors.
inline Flags WithLayer(Flags flags) {
  return flags | (allocations_are_segments && (flags & kPinned) == 0 ? kSegment : 0);
}

// Whether the allocation is to fail as if the device were full.
[[gnu::always_inline]] inline bool IsRefused(const Record& record) {
  if ((record.flags & kPinned) != 0) return false;
  if ((record.flags & kSegment) != 0) return annotations.refuses_allocations;
  annotations.outcome = RANKTAPE_GO_ON;
  return annotations.refuses_allocations ||
         (HasFaults() && OfferAllocation(record.device, record.amount) != RANKTAPE_GO_ON);
}

// Records the allocation that `call(refused)` makes. `record` must already have its amount and
// device. The call must leave the address or handle in `*made`, and must fail if `refused` is true.
template <typename Hook, typename Made, typename Call>
[[gnu::always_inline]] inline auto RecordAllocation(const Hook& hook, Record record,
                                                    const Made* made, Call call) {
  record.kind = Kind::kAlloc;
  record.flags = WithLayer(record.flags);
  record.stack = WholeStack();
  const bool refused = IsRefused(record);
  const uint64_t sequence = Emit(record);
  const auto result = call(refused);
  // NCCL reports every failure of CUDA's alike.
  constexpr int kRanOut = Hook::kIsNccl ? int{ncclUnhandledCudaError} : kOutOfMemory;
  const bool ran_out = result != 0 && (refused || static_cast<int>(result) == kRanOut);
  EmitReturnedSoon(sequence, ran_out ? kOutOfMemory : result, result == 0 ? AddressOf(*made) : 0);
  if (HasFaults() && result == 0 && (record.flags & (kPinned | kSegment)) == 0)
    NoteHeld(record.device, AddressOf(*made), record.amount);
  if (result != 0 && !ran_out) {
    hook.Failed(result);
  } else if ((record.flags & kPinned) == 0) {
    NoteCapacity(record.device);
  }
  return result;
}

}  // namespace ranktape::preload
