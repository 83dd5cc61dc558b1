// Re-enacts a program's allocations and frees. Calls never use this memory: it only takes up room.
#pragma once

#include <map>
#include <vector>

#include "recorder/shared/annotate.h"
#include "replayer/worker/device.h"

namespace ranktape {

class Allocations {
 public:
  Allocations(const WorkerContext& context, const Device& device)
      : context_(context), device_(device), capacity_(context.setup.settings.capacity) {}

  // Takes what a larger GPU has beyond the tape's capacity, and NCCL's needs for so many groups.
  void HoldBack(size_t groups) const;

  // A failure that the tape already holds is re-enacted, and the program goes on.
  ranktape_outcome Allocate(const Action& action);
  void Free(const Action& action);

 private:
  struct Live {
    void* pointer = nullptr;
    uint64_t bytes = 0;  // What it takes of the capacity.
    Flags flags = 0;
  };

  ranktape_outcome AllocateTensor(const Action& action);
  cudaError_t Ask(const Action& action, void** pointer) const;
  void Refuse(const Action& action) const;

  const WorkerContext& context_;
  const Device& device_;
  uint64_t capacity_;
  std::map<Rank, uint64_t> live_bytes_;  // By device.
  std::map<TextId, std::vector<Live>> live_;
};

}  // namespace ranktape
