#include "bench/idle_library.h"

namespace {

char anything;

}  // namespace

extern "C" {

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* out, int, ncclUniqueId, int) {
  *out = reinterpret_cast<ncclComm_t>(&anything);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t,
                           cudaStream_t) {
  return ncclSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** pointer, size_t) {
  *pointer = &anything;
  return cudaSuccess;
}

cudaError_t cudaFree(void*) { return cudaSuccess; }

CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream, void**, void**) {
  return CUDA_SUCCESS;
}

[[gnu::alias("cuLaunchKernel")]] decltype(cuLaunchKernel) UnhookedLaunch;
[[gnu::alias("ncclAllReduce")]] decltype(ncclAllReduce) UnhookedAllReduce;
[[gnu::alias("cudaMalloc")]] cudaError_t UnhookedMalloc(void**, size_t);
[[gnu::alias("cudaFree")]] cudaError_t UnhookedFree(void*);

}  // extern "C"
