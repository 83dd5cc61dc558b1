// From an operation to NCCL's entry point for it.
#pragma once

#include <nccl.h>

#include "replayer/worker/data/call_pattern.h"

namespace ranktape {

ncclResult_t CallNccl(const CallPattern& call, const std::byte* input, std::byte* output,
                      ncclComm_t communicator, cudaStream_t stream);

}  // namespace ranktape
