// The CUDA runtime: kernels. None can run here, so a launch succeeds only while the thread is
// muted, when the numerics layer supplies the result.

#include <algorithm>

#include "simulator/cudart/api.h"
#include "simulator/device/attributes.h"
#include "simulator/device/unsupported.h"

namespace ranktape::sim {
namespace {

struct LaunchConfiguration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};

// Launches nest when one's arguments contain another. No launch runs, so the innermost will do.
thread_local LaunchConfiguration configuration;

cudaError_t Launch() {
  return InContext([] {
    if (ThisThread().muted) return cudaSuccess;
    ReportUnsupported("cudaLaunchKernel");
    return cudaErrorNotSupported;
  });
}

cudaError_t Occupancy(int* blocks, int block_size) {
  return InContext([&] {
    if (block_size <= 0) return cudaErrorInvalidValue;
    const int device = ThisThread().device;
    const int threads = DeviceAttribute(device, cudaDevAttrMaxThreadsPerMultiProcessor);
    const int most = DeviceAttribute(device, cudaDevAttrMaxBlocksPerMultiprocessor);
    return Store(blocks, std::min(most, threads / block_size));
  });
}

}  // namespace

extern "C" {

// nvcc's generated code calls these as a program loads and unloads. They must stay cheap.
void** __cudaRegisterFatBinary(void*) {
  static void* module = nullptr;
  return &module;
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterFunction() {}
void __cudaRegisterVar() {}
void __cudaRegisterHostVar() {}
char __cudaInitModule(void**) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configuration = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  *grid = configuration.grid;
  *block = configuration.block;
  *shared_bytes = configuration.shared_bytes;
  *stream = configuration.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
  return Store(kernel, function);
}

cudaError_t __cudaLaunchKernel() { return Launch(); }
cudaError_t __cudaLaunchKernel_ptsz() { return Launch(); }
cudaError_t cudaLaunchKernel_ptsz() { return Launch(); }
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t*, const void*, void**) { return Launch(); }

cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t) {
  return Launch();
}

cudaError_t cudaLaunchCooperativeKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t) {
  return Launch();
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  return InContext([&] {
    const auto get = [](int attribute) { return DeviceAttribute(ThisThread().device, attribute); };
    cudaFuncAttributes result{};
    result.maxThreadsPerBlock = get(cudaDevAttrMaxThreadsPerBlock);
    result.maxDynamicSharedSizeBytes = get(cudaDevAttrMaxSharedMemoryPerBlock);
    result.numRegs = 32;
    result.ptxVersion = result.binaryVersion = 10 * get(cudaDevAttrComputeCapabilityMajor);
    return Store(attributes, result);
  });
}

cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) {
  return Result(EnterContext());
}

cudaError_t cudaFuncSetCacheConfig(const void*, cudaFuncCache) { return Result(EnterContext()); }

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int block_size,
                                                          size_t) {
  return Occupancy(blocks, block_size);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*,
                                                                   int block_size, size_t,
                                                                   unsigned) {
  return Occupancy(blocks, block_size);
}

// Returns a struct, so the generated stub cannot stand in for it.
cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind f) {
  return {x, y, z, w, f};
}

}  // extern "C"
}  // namespace ranktape::sim
