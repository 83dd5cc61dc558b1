// Error reporting in the simulated NCCL. As in the real one, a failure has a result code, and a
// message that the job can get from ncclGetLastError.
#pragma once

#include <nccl.h>

namespace ranktape::sim {

// Keeps the printf-style message for ncclGetLastError, prints it if NCCL_DEBUG asks for warnings,
// and returns `result`.
__attribute__((format(printf, 2, 3))) ncclResult_t Fail(ncclResult_t result, const char* format,
                                                        ...);

// Returns an error, as NCCL does, if the calling thread cannot use CUDA.
ncclResult_t CheckCuda();

}  // namespace ranktape::sim
