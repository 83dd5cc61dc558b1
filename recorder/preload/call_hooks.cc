// NCCL's collectives, sends and receives, and the batches that hold them.

#include <algorithm>

#include "recorder/preload/annotations.h"
#include "recorder/preload/communicators.h"
#include "recorder/preload/device_calls.h"
#include "recorder/preload/ranks.h"

namespace ranktape::preload {
namespace {

struct Arguments {
  Operation operation;
  size_t count;
  ncclDataType_t dtype;
  ncclComm_t handle;
  cudaStream_t stream;
  int peer = 0;
  ncclRedOp_t reduction = ncclSum;
};

template <typename Hook, typename... Real>
ncclResult_t Issue(const Hook& hook, const Arguments& call, Real... arguments) {
  Communicator* communicator = Recording() ? FindOrAdoptCommunicator(call.handle) : nullptr;
  if (communicator == nullptr) return hook.Checked(arguments...);
  thread.makes_calls = true;
  NameCommunicator(*communicator, annotations.group);
  const uint32_t stack = hook.Stack();
  const bool continues = annotations.continues;
  annotations.continues = annotations.call_depth > 0;
  if (!continues) BeforeCall(communicator->device, stack);
  return hook.Opening({.object = communicator->identity,
                       .stream = Bits(call.stream),
                       .amount = call.count,
                       .stack = stack,
                       .text = annotations.shape,
                       .peer = call.peer,
                       .number = communicator->calls++,
                       .kind = Kind::kCall,
                       .outer = annotations.outer,
                       .flags = static_cast<Flags>(continues ? kContinues : 0),
                       .device = communicator->device,
                       .operation = call.operation,
                       .dtype = static_cast<Dtype>(call.dtype),
                       .reduction = static_cast<Reduction>(std::min<unsigned>(
                           call.reduction, static_cast<unsigned>(Reduction::kCustom)))},
                      arguments...);
}

}  // namespace

RANKTAPE_HOOK ncclResult_t ncclGroupStart() {
  const ncclResult_t result = HOOKED(ncclGroupStart).Checked();
  if (result != ncclSuccess || !Recording()) return result;
  if (!InBatch()) Emit({.kind = Kind::kBatchBegin});
  BeginBatch();
  return result;
}

RANKTAPE_HOOK ncclResult_t ncclGroupEnd() {
  const auto hook = HOOKED(ncclGroupEnd);
  if (!Recording() || !EndBatch()) return hook.Checked();
  const ncclResult_t result = hook.Opening({.kind = Kind::kBatchEnd, .device = CurrentDevice()});
  AdoptCreated();
  return result;
}

// It closes a batch and launches nothing, which the tape shows as a batch that failed.
RANKTAPE_HOOK ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* info) {
  if (Recording() && EndBatch()) EmitReturned(Emit({.kind = Kind::kBatchEnd}), ncclInvalidUsage);
  return HOOKED(ncclGroupSimulateEnd).Checked(info);
}

RANKTAPE_HOOK ncclResult_t ncclAllReduce(const void* in, void* out, size_t count,
                                         ncclDataType_t dtype, ncclRedOp_t op, ncclComm_t comm,
                                         cudaStream_t stream) {
  return Issue(HOOKED(ncclAllReduce), {Operation::kAllReduce, count, dtype, comm, stream, 0, op},
               in, out, count, dtype, op, comm, stream);
}

RANKTAPE_HOOK ncclResult_t ncclReduceScatter(const void* in, void* out, size_t count,
                                             ncclDataType_t dtype, ncclRedOp_t op, ncclComm_t comm,
                                             cudaStream_t stream) {
  return Issue(HOOKED(ncclReduceScatter),
               {Operation::kReduceScatter, count, dtype, comm, stream, 0, op}, in, out, count,
               dtype, op, comm, stream);
}

RANKTAPE_HOOK ncclResult_t ncclReduce(const void* in, void* out, size_t count, ncclDataType_t dtype,
                                      ncclRedOp_t op, int root, ncclComm_t comm,
                                      cudaStream_t stream) {
  return Issue(HOOKED(ncclReduce), {Operation::kReduce, count, dtype, comm, stream, root, op}, in,
               out, count, dtype, op, root, comm, stream);
}

#define PLAIN_HOOK(name, operation)                                                              \
  RANKTAPE_HOOK ncclResult_t name(const void* in, void* out, size_t count, ncclDataType_t dtype, \
                                  ncclComm_t comm, cudaStream_t stream) {                        \
    return Issue(HOOKED(name), {operation, count, dtype, comm, stream}, in, out, count, dtype,   \
                 comm, stream);                                                                  \
  }
PLAIN_HOOK(ncclAllGather, Operation::kAllGather)
PLAIN_HOOK(ncclAlltoAll, Operation::kAllToAll)

#define ROOTED_HOOK(name, operation)                                                             \
  RANKTAPE_HOOK ncclResult_t name(const void* in, void* out, size_t count, ncclDataType_t dtype, \
                                  int root, ncclComm_t comm, cudaStream_t stream) {              \
    return Issue(HOOKED(name), {operation, count, dtype, comm, stream, root}, in, out, count,    \
                 dtype, root, comm, stream);                                                     \
  }
ROOTED_HOOK(ncclBroadcast, Operation::kBroadcast)
ROOTED_HOOK(ncclGather, Operation::kGather)
ROOTED_HOOK(ncclScatter, Operation::kScatter)

#define ONE_BUFFER_HOOK(name, operation, Buffer)                                               \
  RANKTAPE_HOOK ncclResult_t name(Buffer buffer, size_t count, ncclDataType_t dtype, int peer, \
                                  ncclComm_t comm, cudaStream_t stream) {                      \
    return Issue(HOOKED(name), {operation, count, dtype, comm, stream, peer}, buffer, count,   \
                 dtype, peer, comm, stream);                                                   \
  }
ONE_BUFFER_HOOK(ncclBcast, Operation::kBroadcast, void*)
ONE_BUFFER_HOOK(ncclSend, Operation::kSend, const void*)
ONE_BUFFER_HOOK(ncclRecv, Operation::kRecv, void*)

}  // namespace ranktape::preload
