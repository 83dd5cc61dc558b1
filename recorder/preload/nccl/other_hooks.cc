// NCCL's calls that may wait for other ranks and that the blocking model has no rule for. A rank
// that never returns from one is at least seen to be inside it.

#include "recorder/preload/cuda/device_calls.h"
#include "recorder/preload/nccl/communicators.h"

namespace ranktape::preload {
namespace {

template <typename Hook, typename... Arguments>
ncclResult_t Other(const Hook& hook, const char* name, ncclComm_t handle, Arguments... arguments) {
  Communicator* communicator = Recording() ? FindOrAdoptCommunicator(handle) : nullptr;
  if (communicator == nullptr) return hook.Checked(arguments...);
  const uint64_t sequence = Emit({.object = communicator->identity,
                                  .stack = hook.Stack(),
                                  .text = TextId(name),
                                  .kind = Kind::kOther,
                                  .device = communicator->device});
  const ncclResult_t result = hook.Call(arguments...);
  AfterCall(*communicator, sequence, result);
  return hook.Noted(result, communicator->device);
}

}  // namespace

// Its parameters must include one named `comm`.
#define OTHER_HOOK(name, parameters, ...)                 \
  RANKTAPE_HOOK ncclResult_t name parameters {            \
    return Other(HOOKED(name), #name, comm, __VA_ARGS__); \
  }

OTHER_HOOK(ncclCommWindowRegister,
           (ncclComm_t comm, void* buffer, size_t bytes, ncclWindow_t* window, int flags), comm,
           buffer, bytes, window, flags)
OTHER_HOOK(ncclCommWindowDeregister, (ncclComm_t comm, ncclWindow_t window), comm, window)
OTHER_HOOK(ncclDevCommCreate, (ncclComm_t comm, const void* needs, void* out), comm, needs, out)
OTHER_HOOK(ncclDevCommDestroy, (ncclComm_t comm, const void* made), comm, made)
OTHER_HOOK(ncclCommSuspend, (ncclComm_t comm, int flags), comm, flags)
OTHER_HOOK(ncclCommResume, (ncclComm_t comm), comm)
OTHER_HOOK(ncclPutSignal,
           (const void* buffer, size_t count, ncclDataType_t dtype, int peer, ncclWindow_t window,
            size_t offset, int signal, int context, unsigned flags, ncclComm_t comm,
            cudaStream_t stream),
           buffer, count, dtype, peer, window, offset, signal, context, flags, comm, stream)
OTHER_HOOK(ncclSignal,
           (int peer, int signal, int context, unsigned flags, ncclComm_t comm,
            cudaStream_t stream),
           peer, signal, context, flags, comm, stream)
OTHER_HOOK(ncclWaitSignal,
           (int count, ncclWaitSignalDesc_t* signals, ncclComm_t comm, cudaStream_t stream), count,
           signals, comm, stream)

}  // namespace ranktape::preload
