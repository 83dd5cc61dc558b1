// The calls that give a process another process's GPU memory. Outside NCCL they are the sign of
// communication that ranktape cannot record, such as a custom all-reduce, PyTorch's symmetric
// memory or NVSHMEM. The runtime's equivalents are seen in the driver.

#include "recorder/preload/cuda/cuda_hook.h"

#undef cuIpcOpenMemHandle

namespace ranktape::preload {
namespace {

CUresult NotePeerMemory(CUresult result, const char* function) {
  static constinit std::atomic<ProcessId> noted_in{0};
  if (result == CUDA_SUCCESS && Recording() &&
      noted_in.exchange(own_ring->process) != own_ring->process)
    Emit({.text = TextId(function), .kind = Kind::kPeerMemory});
  return result;
}

}  // namespace

DRIVER_HOOK(cuIpcOpenMemHandle, 4010,
            (CUdeviceptr * address, CUipcMemHandle handle, unsigned flags),
            NotePeerMemory(hook.Call(address, handle, flags), "cuIpcOpenMemHandle"))
DRIVER_HOOK(cuIpcOpenMemHandle_v2, 11000,
            (CUdeviceptr * address, CUipcMemHandle handle, unsigned flags),
            NotePeerMemory(hook.Call(address, handle, flags), "cuIpcOpenMemHandle"))
DRIVER_HOOK(cuMemImportFromShareableHandle, 10020,
            (CUmemGenericAllocationHandle * handle, void* shared, CUmemAllocationHandleType type),
            NotePeerMemory(hook.Call(handle, shared, type), "cuMemImportFromShareableHandle"))
DRIVER_HOOK(cuMulticastCreate, 12010,
            (CUmemGenericAllocationHandle * handle, const CUmulticastObjectProp* properties),
            NotePeerMemory(hook.Call(handle, properties), "cuMulticastCreate"))

}  // namespace ranktape::preload
