// Makes a rank's NCCL calls: alone, in batches, which may span the ranks of a process, and as
// graphs.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "replayer/worker/buffers.h"
#include "replayer/worker/communicators.h"

namespace ranktape {

class Calls {
 public:
  Calls(const WorkerContext& context, size_t slot, const Device& device)
      : context_(context), device_(device), groups_(context, slot), buffers_(context, device) {}

  // Takes each step before the run.
  void Prepare(const Instruction& instruction);
  void AllocateBuffers();
  size_t joins() const { return joins_; }

  // For a step that uses a group, begins or ends a batch, or has a role of its own.
  void Perform(const Instruction& instruction);

  // Readies the communicators that are left for an abort. Any thread may call it.
  std::vector<ncclComm_t> Abandon();

 private:
  struct Launch {
    Calls* owner;
    int group;
    Buffers::Placed placed;
  };
  // What this thread has begun, and not yet launched.
  struct Pending {
    bool in_batch = false;
    bool in_graph = false;
    std::vector<Launch> launches;
    std::vector<std::pair<Calls*, int>> inits;
    std::vector<InstructionBody> graph;
  };

  void Place(const Instruction& call);
  void Issue(const Action& call, const Buffers::Placed& placed, cudaStream_t stream);
  static void EndBatch();
  static void QueueChecks();
  cudaGraphExec_t CaptureGraph();
  void LaunchGraph(TextId stream);
  void DestroyGraphs();
  void Leave(const Action& action);

  const WorkerContext& context_;
  const Device& device_;
  Communicators groups_;
  Buffers buffers_;
  size_t joins_ = 0;
  std::map<int, TextId> last_streams_;  // Of the groups that the rank aborts.
  cudaStream_t captured_ = nullptr;
  std::mutex graphs_mutex_;
  std::map<std::string, cudaGraphExec_t> graphs_;  // By the bytes of their cues.
  static thread_local Pending pending_;
};

}  // namespace ranktape
