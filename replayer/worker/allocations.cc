#include "replayer/worker/allocations.h"

#include <algorithm>

#include "base/words.h"
#include "replayer/worker/annotations.h"

namespace ranktape {
namespace {

// No tape shows what NCCL took, and running short of that would be no failure of the job's.
constexpr uint64_t kRoomForGroup = uint64_t{1} << 30;

}  // namespace

void Allocations::HoldBack(size_t groups) const {
  if (capacity_ == 0 || !device_.is_used()) return;
  device_.Select();
  const Quiet quiet;
  size_t free = 0;
  size_t total = 0;
  device_.Require(cudaMemGetInfo(&free, &total), "ask for its GPU's memory");
  const uint64_t wanted = capacity_ + (groups + 1) * kRoomForGroup;
  void* rest = nullptr;
  if (free <= wanted) return;
  if (cudaMalloc(&rest, free - wanted) == cudaSuccess)
    context_.coordinator.control().held_back = free - wanted;
  cudaGetLastError();
}

ranktape_outcome Allocations::Allocate(const Action& action) {
  if (action.Has(kTensor)) return AllocateTensor(action);
  device_.Select(action.device);
  uint64_t& live_bytes = live_bytes_[DeviceOf(device_.rank(), action)];
  const bool is_segment = action.Has(kSegment);
  const bool fits = capacity_ == 0 || live_bytes + action.bytes() <= capacity_;
  // A segment that does not fit is the program's failure, and not one that its cache absorbs.
  const Switch segments(ranktape_set_segments, is_segment && (fits || action.Failed()));
  void* pointer = nullptr;
  if (action.Failed() || !fits) {
    Refuse(action);
    if (action.Failed()) return RANKTAPE_GO_ON;
  } else if (const cudaError_t result = Ask(action, &pointer); result == cudaSuccess) {
    live_bytes += action.bytes();
    live_[action.allocation()].push_back({pointer, action.bytes(), action.flags});
    return RANKTAPE_GO_ON;
  } else if (result == cudaErrorMemoryAllocation &&
             (is_segment || Annotate(ranktape_last_outcome) == RANKTAPE_GO_ON)) {
    // It fits the tape's GPU and met no fault, so this GPU is what falls short.
    device_.Require(result, ("allocate the tape's " + RoundBytes(action.bytes())).c_str());
  }
  return is_segment ? RANKTAPE_FAIL : std::max(Annotate(ranktape_last_outcome), RANKTAPE_FAIL);
}

void Allocations::Free(const Action& action) {
  std::vector<Live>& stack = live_[action.allocation()];
  if (stack.empty()) return;
  const Live live = stack.back();
  stack.pop_back();
  live_bytes_[DeviceOf(device_.rank(), action)] -= live.bytes;
  if ((live.flags & kTensor) != 0)
    return Annotate(ranktape_tensor_freed, live.pointer, device_.Number(action.device));
  device_.Select(action.device);
  const Switch segments(ranktape_set_segments, (live.flags & kSegment) != 0);
  ExitOnError((live.flags & kPooled) != 0
                  ? cudaFreeAsync(live.pointer, device_.Stream(action.stream))
                  : cudaFree(live.pointer));
}

ranktape_outcome Allocations::AllocateTensor(const Action& action) {
  const ranktape_outcome outcome =
      action.Failed() ? RANKTAPE_GO_ON
                      : Annotate(ranktape_before_tensor, action.bytes(), device_.Number());
  void* pointer = nullptr;
  if (!action.Failed() && outcome == RANKTAPE_GO_ON) {
    static std::atomic<uintptr_t> tensors = 0;
    // Odd, so that it is never the address of a real allocation.
    pointer = reinterpret_cast<void*>(2 * tensors++ + 1);
    live_[action.allocation()].push_back({pointer, 0, action.flags});
  }
  Annotate(ranktape_tensor_allocated, pointer, action.bytes(), device_.Number(action.device));
  return outcome;
}

cudaError_t Allocations::Ask(const Action& action, void** pointer) const {
  const cudaError_t result =
      action.Has(kPooled) ? cudaMallocAsync(pointer, action.bytes(), device_.Stream(action.stream))
                          : cudaMalloc(pointer, action.bytes());
  if (result != cudaSuccess) {
    const Quiet quiet;
    cudaGetLastError();  // Or NCCL would take it for its own.
  }
  return result;
}

void Allocations::Refuse(const Action& action) const {
  // Unrecorded, nothing would refuse it.
  if (ranktape_refuse_allocations == nullptr) return;
  const Switch refusal(ranktape_refuse_allocations);
  void* pointer = nullptr;
  Ask(action, &pointer);
}

}  // namespace ranktape
