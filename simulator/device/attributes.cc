#include "simulator/device/attributes.h"

#include <cuda.h>

#include <cstring>

#include "simulator/device/settings.h"

namespace ranktape::sim {

int DeviceAttribute(int device, int attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return 8;
    case cudaDevAttrMultiProcessorCount:
      return 108;
    case cudaDevAttrWarpSize:
    case cudaDevAttrMaxBlocksPerMultiprocessor:
    case cudaDevAttrTexturePitchAlignment:
      return 32;
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxBlockDimX:
    case cudaDevAttrMaxBlockDimY:
    case cudaDevAttrReservedSharedMemoryPerBlock:
      return 1024;
    case cudaDevAttrMaxBlockDimZ:
      return 64;
    case cudaDevAttrMaxGridDimX:
    case cudaDevAttrMaxPitch:
      return 0x7fffffff;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ:
      return 65535;
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return 2048;
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor:
    case cudaDevAttrTotalConstantMemory:
      return 65536;
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return 48 << 10;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return 163 << 10;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      return 164 << 10;
    case cudaDevAttrL2CacheSize:
      return 40 << 20;
    case cudaDevAttrTextureAlignment:
      return 512;
    case cudaDevAttrClockRate:
      return 1410000;
    case cudaDevAttrMemoryClockRate:
      return 1215000;
    case cudaDevAttrGlobalMemoryBusWidth:
      return 5120;
    case cudaDevAttrAsyncEngineCount:
      return 3;
    case cudaDevAttrPciDomainId:
      return VisibleGpus()[device] >> 8;
    case cudaDevAttrPciBusId:
      return VisibleGpus()[device] & 0xff;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrCanUseHostPointerForRegisteredMem:
    case cudaDevAttrConcurrentKernels:
    case cudaDevAttrConcurrentManagedAccess:
    case cudaDevAttrCooperativeLaunch:
    case cudaDevAttrGpuOverlap:
    case cudaDevAttrHostRegisterSupported:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrMemoryPoolsSupported:
    case cudaDevAttrStreamPrioritiesSupported:
    case cudaDevAttrUnifiedAddressing:
      return 1;
    default:
      return 0;
  }
}

cudaDeviceProp DeviceProperties(int device) {
  const auto get = [device](int attribute) { return DeviceAttribute(device, attribute); };
  cudaDeviceProp p{};
  std::memcpy(p.name, kGpuName, sizeof kGpuName);
  std::memcpy(p.uuid.bytes, GpuUuid(VisibleGpus()[device]).data(), sizeof p.uuid.bytes);
  p.totalGlobalMem = GetSettings().memory_bytes;
  p.major = get(cudaDevAttrComputeCapabilityMajor);
  p.minor = get(cudaDevAttrComputeCapabilityMinor);
  p.multiProcessorCount = get(cudaDevAttrMultiProcessorCount);
  p.warpSize = get(cudaDevAttrWarpSize);
  p.maxThreadsPerBlock = get(cudaDevAttrMaxThreadsPerBlock);
  for (int axis = 0; axis < 3; ++axis) {
    p.maxThreadsDim[axis] = get(cudaDevAttrMaxBlockDimX + axis);
    p.maxGridSize[axis] = get(cudaDevAttrMaxGridDimX + axis);
  }
  p.maxThreadsPerMultiProcessor = get(cudaDevAttrMaxThreadsPerMultiProcessor);
  p.maxBlocksPerMultiProcessor = get(cudaDevAttrMaxBlocksPerMultiprocessor);
  p.regsPerBlock = get(cudaDevAttrMaxRegistersPerBlock);
  p.regsPerMultiprocessor = get(cudaDevAttrMaxRegistersPerMultiprocessor);
  p.totalConstMem = get(cudaDevAttrTotalConstantMemory);
  p.sharedMemPerBlock = get(cudaDevAttrMaxSharedMemoryPerBlock);
  p.sharedMemPerBlockOptin = get(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  p.sharedMemPerMultiprocessor = get(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  p.reservedSharedMemPerBlock = get(cudaDevAttrReservedSharedMemoryPerBlock);
  p.l2CacheSize = get(cudaDevAttrL2CacheSize);
  p.memPitch = get(cudaDevAttrMaxPitch);
  p.textureAlignment = get(cudaDevAttrTextureAlignment);
  p.texturePitchAlignment = get(cudaDevAttrTexturePitchAlignment);
  p.memoryBusWidth = get(cudaDevAttrGlobalMemoryBusWidth);
  p.asyncEngineCount = get(cudaDevAttrAsyncEngineCount);
  p.pciDomainID = get(cudaDevAttrPciDomainId);
  p.pciBusID = get(cudaDevAttrPciBusId);
  p.canMapHostMemory = get(cudaDevAttrCanMapHostMemory);
  p.canUseHostPointerForRegisteredMem = get(cudaDevAttrCanUseHostPointerForRegisteredMem);
  p.concurrentKernels = get(cudaDevAttrConcurrentKernels);
  p.concurrentManagedAccess = get(cudaDevAttrConcurrentManagedAccess);
  p.cooperativeLaunch = get(cudaDevAttrCooperativeLaunch);
  p.hostRegisterSupported = get(cudaDevAttrHostRegisterSupported);
  p.managedMemory = get(cudaDevAttrManagedMemory);
  p.memoryPoolsSupported = get(cudaDevAttrMemoryPoolsSupported);
  p.streamPrioritiesSupported = get(cudaDevAttrStreamPrioritiesSupported);
  p.unifiedAddressing = get(cudaDevAttrUnifiedAddressing);
  return p;
}

}  // namespace ranktape::sim
