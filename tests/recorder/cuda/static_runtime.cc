// A library with NVIDIA's static runtime in it, as nvcc links by default.

#include <cuda_runtime_api.h>

extern "C" int StartRuntime() {
  int count = 0;
  return cudaGetDeviceCount(&count);
}
