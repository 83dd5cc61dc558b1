// Lets the simulated driver (simulator/vendor/) call the simulated runtime, on which it is built.
// If it called the runtime's functions by their exported names, the recorder's hooks would catch
// those calls and record them as the job's. So it calls them through the pointers in `kOwnRuntime`.
#pragma once

#include <cuda_runtime_api.h>

// clang-format off
#define RANKTAPE_SIM_OWN_CALLS(X)                                                                \
  X(cudaDeviceSynchronize) X(cudaEventCreateWithFlags) X(cudaEventDestroy) X(cudaEventQuery)     \
  X(cudaEventRecordWithFlags) X(cudaEventSynchronize) X(cudaFree) X(cudaFreeAsync)               \
  X(cudaFreeHost) X(cudaGraphClone) X(cudaGraphDestroy) X(cudaGraphExecDestroy)                  \
  X(cudaGraphInstantiateWithFlags) X(cudaGraphLaunch) X(cudaHostAlloc) X(cudaHostRegister)       \
  X(cudaHostUnregister) X(cudaLaunchHostFunc) X(cudaMalloc) X(cudaMallocAsync)                   \
  X(cudaMallocFromPoolAsync) X(cudaMallocManaged) X(cudaMallocPitch) X(cudaMemGetInfo)           \
  X(cudaMemcpy) X(cudaMemcpy_ptds) X(cudaMemcpyAsync) X(cudaMemset) X(cudaMemset_ptds)           \
  X(cudaMemsetAsync) X(cudaDeviceGetDefaultMemPool) X(cudaStreamBeginCapture)                    \
  X(cudaStreamCreateWithPriority) X(cudaStreamDestroy) X(cudaStreamEndCapture)                   \
  X(cudaStreamIsCapturing) X(cudaStreamQuery) X(cudaStreamSynchronize) X(cudaStreamWaitEvent)
// clang-format on

extern "C" {
decltype(cudaMemcpy) cudaMemcpy_ptds;
decltype(cudaMemset) cudaMemset_ptds;
}

namespace ranktape::sim {

struct OwnRuntime {
#define RANKTAPE_SIM_MEMBER(name) decltype(&::name) name = ::name;
  RANKTAPE_SIM_OWN_CALLS(RANKTAPE_SIM_MEMBER)
#undef RANKTAPE_SIM_MEMBER
};

// It is defined inside the runtime's library, where the names bind directly to that library's own
// functions.
extern const OwnRuntime kOwnRuntime;

}  // namespace ranktape::sim
