// How the simulated NCCL explains a failure.
#pragma once

#include <nccl.h>

namespace ranktape::sim {

// Keeps the message for ncclGetLastError, prints it if NCCL_DEBUG asks, and returns `result`.
__attribute__((format(printf, 2, 3))) ncclResult_t Fail(ncclResult_t result, const char* format,
                                                        ...);

// Fails as NCCL does when CUDA is unusable in this thread.
ncclResult_t CheckCuda();

}  // namespace ranktape::sim
