// A CUDA and NCCL that do nothing, so that all of a call's cost is the recorder's. Each timed
// function has a second name, which no hook stands in front of.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nccl.h>

extern "C" {
decltype(ncclAllReduce) UnhookedAllReduce;
decltype(cuLaunchKernel) UnhookedLaunch;
cudaError_t UnhookedMalloc(void** pointer, size_t bytes);
cudaError_t UnhookedFree(void* pointer);
}
