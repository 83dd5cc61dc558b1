// NCCL's collectives, sends and receives, and the batches that hold them.

#include <algorithm>
#include <utility>

#include "recorder/preload/annotations.h"
#include "recorder/preload/cuda/device_calls.h"
#include "recorder/preload/cuda/graphs.h"
#include "recorder/preload/nccl/call_faults.h"
#include "recorder/preload/nccl/communicators.h"
#include "recorder/preload/profiler/device_events.h"

namespace ranktape::preload {
namespace {

struct Arguments {
  Operation operation;
  const void* in;
  const void* out;
  size_t count;
  ncclDataType_t dtype;
  ncclComm_t handle;
  cudaStream_t stream;
  int peer = 0;
  ncclRedOp_t reduction = ncclSum;
};

template <typename Hook, typename... Real>
[[gnu::always_inline]] inline ncclResult_t Issue(const Hook& hook, const Arguments& call,
                                                 Real... arguments) {
  Communicator* communicator = Recording() ? FindOrAdoptCommunicator(call.handle) : nullptr;
  if (communicator == nullptr) [[unlikely]]
    return hook.Checked(arguments...);
  thread.makes_calls = true;
  if (annotations.group != 0) NameCommunicator(*communicator, annotations.group);
  const uint32_t stack = hook.Stack();
  const bool continues = annotations.continues;
  annotations.continues = annotations.call_depth > 0;
  Record record = {.object = communicator->identity,
                   .stream = Bits(call.stream),
                   .amount = call.count,
                   .stack = stack,
                   .text = annotations.shape,
                   .peer = call.peer,
                   .kind = Kind::kCall,
                   .outer = annotations.outer,
                   .flags = (continues ? kContinues : 0) | std::exchange(annotations.call_flags, 0),
                   .device = communicator->device,
                   .operation = call.operation,
                   .dtype = static_cast<Dtype>(call.dtype),
                   .reduction = static_cast<Reduction>(std::min<unsigned>(
                       call.reduction, static_cast<unsigned>(Reduction::kCustom)))};
  if (IsCaptured(call.stream)) [[unlikely]] {
    const ncclResult_t result = hook.Checked(arguments...);
    // A copy, so that the record itself can stay in registers.
    if (result == ncclSuccess || result == ncclInProgress)
      CaptureCall(Record(record), *communicator);
    return result;
  }
  const auto make = [&]() __attribute__((always_inline)) {
    record.number = communicator->calls++;
    if (session->has_device_events) [[unlikely]]
      NoteIssuing(Record(record));
    const uint64_t sequence = Emit(record);
    const ncclResult_t result = hook.Call(arguments...);
    if (result == ncclSuccess) [[likely]] {
      EmitReturnedSoon(sequence, result);
    } else {
      AfterCall(*communicator, sequence, result);
    }
    return result;
  };
  if (!HasFaults()) [[likely]]
    return hook.Noted(make(), communicator->device);
  const NcclCall whole{record,
                       communicator,
                       hook.function(),
                       call.handle,
                       call.reduction,
                       call.in,
                       const_cast<void*>(call.out)};
  if (const auto result = ReplaceCall(whole)) return hook.Noted(*result, communicator->device);
  const ncclResult_t result = make();
  FollowCall(whole);
  return hook.Noted(result, communicator->device);
}

}  // namespace

RANKTAPE_HOOK ncclResult_t ncclGroupStart() {
  const ncclResult_t result = HOOKED(ncclGroupStart).Checked();
  if (result != ncclSuccess || !Recording()) return result;
  BeginBatch(InBatch() ? 0 : Emit({.kind = Kind::kBatchBegin}));
  return result;
}

RANKTAPE_HOOK ncclResult_t ncclGroupEnd() {
  const auto hook = HOOKED(ncclGroupEnd);
  if (!Recording() || !EndBatch()) return hook.Checked();
  const int16_t device = CurrentDevice();
  const uint64_t sequence = Emit({.kind = Kind::kBatchEnd, .device = device});
  const ncclResult_t result = hook.Call();
  AfterBatch(sequence, result);
  return hook.Noted(result, device);
}

// It closes a batch and launches nothing, which the tape shows as a batch that failed.
RANKTAPE_HOOK ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* info) {
  const auto hook = HOOKED(ncclGroupSimulateEnd);
  if (Recording() && EndBatch()) AfterBatch(Emit({.kind = Kind::kBatchEnd}), ncclInvalidUsage);
  return hook.Checked(info);
}

#define LIST(...) __VA_ARGS__
// A collective and its variant, such as ncclAllReduceConfig. `middle` is the parameters between the
// type and the communicator.
#define COLLECTIVE_HOOKS(name, operation, peer, reduction, middle, names)                         \
  RANKTAPE_HOOK ncclResult_t name(const void* in, void* out, size_t count, ncclDataType_t dtype,  \
                                  LIST middle ncclComm_t comm, cudaStream_t stream) {             \
    return Issue(HOOKED(name), {operation, in, out, count, dtype, comm, stream, peer, reduction}, \
                 in, out, count, dtype, LIST names comm, stream);                                 \
  }                                                                                               \
  RANKTAPE_HOOK ncclResult_t name##Config(const void* in, void* out, size_t count,                \
                                          ncclDataType_t dtype, LIST middle ncclComm_t comm,      \
                                          cudaStream_t stream, const ncclCollConfig_t* config) {  \
    return Issue(HOOKED(name##Config),                                                            \
                 {operation, in, out, count, dtype, comm, stream, peer, reduction}, in, out,      \
                 count, dtype, LIST names comm, stream, config);                                  \
  }
#define PLAIN_HOOKS(name, operation) COLLECTIVE_HOOKS(name, operation, 0, ncclSum, (), ())
#define ROOTED_HOOKS(name, operation) \
  COLLECTIVE_HOOKS(name, operation, root, ncclSum, (int root, ), (root, ))
#define REDUCING_HOOKS(name, operation) \
  COLLECTIVE_HOOKS(name, operation, 0, op, (ncclRedOp_t op, ), (op, ))

PLAIN_HOOKS(ncclAllGather, Operation::kAllGather)
PLAIN_HOOKS(ncclAlltoAll, Operation::kAllToAll)
ROOTED_HOOKS(ncclBroadcast, Operation::kBroadcast)
ROOTED_HOOKS(ncclGather, Operation::kGather)
ROOTED_HOOKS(ncclScatter, Operation::kScatter)
REDUCING_HOOKS(ncclAllReduce, Operation::kAllReduce)
REDUCING_HOOKS(ncclReduceScatter, Operation::kReduceScatter)
COLLECTIVE_HOOKS(ncclReduce, Operation::kReduce, root, op, (ncclRedOp_t op, int root, ),
                 (op, root, ))

#define ONE_BUFFER_HOOK(name, operation, Buffer)                                               \
  RANKTAPE_HOOK ncclResult_t name(Buffer buffer, size_t count, ncclDataType_t dtype, int peer, \
                                  ncclComm_t comm, cudaStream_t stream) {                      \
    return Issue(HOOKED(name), {operation, buffer, buffer, count, dtype, comm, stream, peer},  \
                 buffer, count, dtype, peer, comm, stream);                                    \
  }
ONE_BUFFER_HOOK(ncclBcast, Operation::kBroadcast, void*)
ONE_BUFFER_HOOK(ncclSend, Operation::kSend, const void*)
ONE_BUFFER_HOOK(ncclRecv, Operation::kRecv, void*)

}  // namespace ranktape::preload
