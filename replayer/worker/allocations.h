// Repeats one rank's allocations and frees in a replay worker, so that memory runs out where it
// would in the job. The memory only takes up room: the worker's calls use their own (buffers.h).
//
// Allocations that reached CUDA in the job reach it here too. Those of tensors were served by the
// framework's cache, so the worker only reports them to the recorder, which may fail them by a
// fault.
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

  // On a GPU that is larger than the recorded one, allocates the surplus and keeps it. It leaves
  // free the recorded capacity, and room for NCCL to create `groups` communicators.
  void HoldBack(size_t groups) const;

  // Makes the allocation, and returns how the program is to react: go on, exit, retry or skip the
  // step. An allocation that had failed on the tape fails again, and the program goes on as it did
  // then.
  ranktape_outcome Allocate(const Action& action);
  void Free(const Action& action);

 private:
  struct Live {
    void* pointer = nullptr;
    uint64_t bytes = 0;  // What it counts against the capacity: 0 for a tensor.
    Flags flags = 0;
  };

  ranktape_outcome AllocateTensor(const Action& action);
  // Calls cudaMalloc or cudaMallocAsync.
  cudaError_t Ask(const Action& action, void** pointer) const;
  // Makes the same call, and has the recorder fail it, so that the failure is on the replay's tape.
  void Refuse(const Action& action) const;

  const WorkerContext& context_;
  const Device& device_;
  uint64_t capacity_;
  std::map<Rank, uint64_t> live_bytes_;       // By device.
  std::map<TextId, std::vector<Live>> live_;  // By the allocation's name, newest last.
};

}  // namespace ranktape
