// NCCL's entry points for buffers.

#include "simulator/device/context.h"
#include "simulator/device/memory.h"
#include "simulator/nccl/communicator.h"
#include "simulator/nccl/result.h"

namespace ranktape::sim {

extern "C" {

ncclResult_t ncclMemAlloc(void** pointer, size_t bytes) {
  if (const ncclResult_t result = CheckCuda()) return result;
  if (pointer == nullptr) return Fail(ncclInvalidArgument, "ptr argument is NULL");
  *pointer = nullptr;
  if (bytes == 0) return ncclSuccess;
  *pointer = Allocate({nullptr, bytes, MemoryKind::kDevice, ThisThread().device});
  if (*pointer != nullptr) return ncclSuccess;
  return Fail(ncclUnhandledCudaError, "Cuda failure 2 'out of memory'");
}

ncclResult_t ncclMemFree(void* pointer) {
  if (const ncclResult_t result = CheckCuda()) return result;
  if (pointer == nullptr) return ncclSuccess;
  const std::optional<Allocation> found = FindAllocation(pointer);
  if (!found || found->base != pointer || found->kind != MemoryKind::kDevice) {
    return Fail(ncclUnhandledCudaError, "Cuda failure 1 'invalid argument'");
  }
  Stream::Wait(Stream::DeviceFrontier(found->device));
  Release(pointer);
  return ncclSuccess;
}

// Registration is only an optimisation, so there is nothing to keep.
ncclResult_t ncclCommRegister(ncclComm_t comm, void* buffer, size_t, void** handle) {
  if (Communicators::Find(comm) == nullptr || handle == nullptr) {
    return Fail(ncclInvalidArgument, "ncclCommRegister : invalid argument");
  }
  *handle = buffer;
  return ncclSuccess;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void*) {
  if (Communicators::Find(comm) != nullptr) return ncclSuccess;
  return Fail(ncclInvalidArgument, "ncclCommDeregister : invalid argument");
}

// Every rank of the communicator must come. Nothing here can use the window.
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buffer, size_t, ncclWindow_t* window,
                                    int) {
  std::shared_ptr<Communicator> communicator;
  if (const ncclResult_t result = FindReady(comm, communicator)) return result;
  if (window == nullptr) return Fail(ncclInvalidArgument, "win argument is NULL");
  const SharedRegion& own = communicator->region();
  const auto all =
      SharedRegion::Join(communicator->NextName("window"), own.ranks(), own.rank(), {});
  if (all == nullptr) return Fail(ncclSystemError, "Cannot create shared memory");
  *window = static_cast<ncclWindow_t>(buffer);
  return communicator->Await(*all, [&] { return all->Complete(); });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t) {
  return ncclCommDeregister(comm, nullptr);
}

}  // extern "C"
}  // namespace ranktape::sim
