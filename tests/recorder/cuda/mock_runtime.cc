// A runtime that does its work through the driver, as NVIDIA's does and the simulator's does not.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

extern "C" cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuGetProcAddress_v2");
  reinterpret_cast<decltype(&cuGetProcAddress)>(function)("cuMemAlloc", &function, 3020, 0,
                                                          nullptr);
  const auto allocate = reinterpret_cast<decltype(&cuMemAlloc)>(function);
  return static_cast<cudaError_t>(allocate(reinterpret_cast<CUdeviceptr*>(pointer), bytes));
}

// The same under a name that has no hook, as every function has in a static runtime.
extern "C" cudaError_t HiddenMalloc(void** pointer, size_t bytes)
    __attribute__((alias("cudaMalloc")));
