// Makes the NCCL calls of one rank in a replay worker. A call is made in the way that the job made
// it: alone, in a batch between ncclGroupStart and ncclGroupEnd, or from a CUDA graph. One batch
// may hold the calls of several ranks of the process, so the open batch belongs to the thread.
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

  // Before the run, pass every instruction of the rank to Prepare, and then call AllocateBuffers.
  void Prepare(const Instruction& instruction);
  void AllocateBuffers();
  // How many communicators the rank will create.
  size_t joins() const { return joins_; }

  // Performs an instruction that uses a group, begins or ends a batch, or has another role than
  // kAct.
  void Perform(const Instruction& instruction);

  // At the end of a replay, destroys the rank's graphs and returns its remaining communicators, for
  // the caller to abort. Any thread may call it.
  std::vector<ncclComm_t> Abandon();

 private:
  struct Launch {
    Calls* owner;
    int group;
    Buffers::Placed placed;
  };
  // The batch or graph that this thread has begun and not yet launched.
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
  // For each group that the rank will abort: its last call's stream.
  std::map<int, TextId> last_streams_;
  cudaStream_t captured_ = nullptr;  // The stream on which graphs are captured.
  std::mutex graphs_mutex_;
  std::map<std::string, cudaGraphExec_t> graphs_;  // By the bytes of their instructions.
  static thread_local Pending pending_;
};

}  // namespace ranktape
