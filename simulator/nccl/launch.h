// Does the work of the outermost ncclGroupEnd in the simulated NCCL. It creates the group's
// communicators, connects to the peers that are used for the first time, and queues the calls on
// their streams, or adds them to a graph that is being captured.
#pragma once

#include <nccl.h>

#include <memory>

#include "simulator/nccl/group.h"

namespace ranktape::sim {

// Blocks the calling thread where NCCL would: while it creates communicators and connects. If such
// a wait involves a non-blocking communicator, another thread does it, and this returns
// ncclInProgress.
ncclResult_t Launch(const std::shared_ptr<Group>& group);

}  // namespace ranktape::sim
