// Runs one rank's side of a collective in the simulated NCCL, through the communicator's shared
// memory (shared_region.h).
//
// A collective goes in rounds. In each round, a rank "posts": it copies the next chunk of its input
// into its own shared buffer. It then waits until all ranks have posted, and computes its output
// from their buffers. It needs nothing more from a peer that has posted, so that peer may finish
// and even die.
//
// Each rank has two buffers and uses them in turn. That is enough: no rank can post round n + 2
// before all have posted round n + 1, and by then all have finished reading round n.
//
// On most transports, a small collective with a root is one round in which a rank waits only for
// the ranks that send it data. Such rounds have buffers of their own, and a rank can be
// kBufferSlots of them ahead of the slowest.
#pragma once

#include <atomic>

#include "simulator/nccl/call.h"
#include "simulator/nccl/shared_region.h"

namespace ranktape::sim {

// Returns when the call is complete, or when `stopped` is set. If the ranks' calls differ in their
// Signature, they never complete.
void RunCollective(const SharedRegion& region, const Call& call, const std::atomic<bool>& stopped);

}  // namespace ranktape::sim
