// Runs a collective among the ranks of a meeting.
//
// It goes in rounds. In each, a rank copies a chunk of its input to its own shared buffer, waits
// until all ranks have, and computes its output from their buffers. It needs nothing more from a
// peer that has posted, so that peer may finish and die. Two buffers per rank suffice: nobody can
// post round n + 2 before all have posted n + 1, and so have finished reading n.
#pragma once

#include <atomic>

#include "simulator/nccl/call.h"
#include "simulator/nccl/shared_region.h"

namespace ranktape::sim {

// Returns when the call is complete or `stopped` is set. Calls that disagree never complete.
void RunCollective(const SharedRegion& region, const Call& call, const std::atomic<bool>& stopped);

}  // namespace ranktape::sim
