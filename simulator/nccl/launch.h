// Launches a closed group: makes its communicators, connects first uses, and queues its calls.
#pragma once

#include <nccl.h>

#include <memory>

#include "simulator/nccl/group.h"

namespace ranktape::sim {

// Blocks the host for as long as NCCL would. If that wait involves a non-blocking communicator,
// a thread does it instead and the result is ncclInProgress.
ncclResult_t Launch(const std::shared_ptr<Group>& group);

}  // namespace ranktape::sim
