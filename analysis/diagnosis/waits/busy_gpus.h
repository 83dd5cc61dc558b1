// Explains a job that stands still although the blocking rules would let its waits end. The ranks
// then wait for their GPUs, and the tape does not show what those are doing.
//
// A call that is issued has not always started: a GPU may be stuck in a kernel that is queued
// before it. Only NCCL's profiler and Flight Recorder tell that from a broken link. And a kernel
// that seems stuck may be waiting for another rank, through communication that is not NCCL's.
#pragma once

#include <optional>
#include <vector>

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// The ranks that do not wait for a call that another rank has yet to issue.
struct StillRanks {
  std::vector<Rank> on_cpu;    // In their own code.
  std::vector<Rank> in_calls;  // Blocked on calls that ought to have finished.
  std::vector<Rank> on_gpu;    // Blocked with no call outstanding.
};

// Returns a finding if there is evidence of where the GPUs stand, or if some ranks wait for their
// GPUs while others stay in their own code.
std::optional<Finding> ExplainBusyGpus(const History& history, const WaitGraph& graph,
                                       const StillRanks& still);

// For ranks whose calls all members have issued, and which did not finish.
Finding SuspectTransport(const History& history, const WaitGraph& graph,
                         const std::vector<Rank>& ranks);

}  // namespace ranktape
