// Maps each operation to the NCCL function that performs it. This is the only place where a replay
// worker calls NCCL's collectives, sends and receives.
#pragma once

#include <nccl.h>

#include "replayer/worker/data/call_pattern.h"

namespace ranktape {

// Issues the call on the stream, and returns NCCL's result.
ncclResult_t CallNccl(const CallPattern& call, const std::byte* input, std::byte* output,
                      ncclComm_t communicator, cudaStream_t stream);

}  // namespace ranktape
