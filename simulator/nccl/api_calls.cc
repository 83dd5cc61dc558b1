// NCCL's entry points for collectives, sends and receives.

#include <cstring>

#include "simulator/device/capture.h"
#include "simulator/device/context.h"
#include "simulator/nccl/arithmetic.h"
#include "simulator/nccl/group.h"
#include "simulator/nccl/result.h"

namespace ranktape::sim {
namespace {

ncclResult_t Issue(CallKind kind, const void* input, void* output, size_t count,
                   ncclDataType_t type, ncclRedOp_t op, int peer, ncclComm_t comm,
                   cudaStream_t stream_handle) {
  return InGroup([&](Group& group) {
    if (CheckProcess() != cudaSuccess) return CheckCuda();
    std::shared_ptr<Communicator> communicator;
    if (const ncclResult_t result = FindReady(comm, communicator)) return result;
    if (communicator->stopped() || communicator->finalized) {
      return Fail(ncclInvalidUsage, "The communicator was revoked or finalized");
    }
    const int ranks = communicator->region().ranks();
    if (peer < 0 || peer >= ranks) {
      return Fail(ncclInvalidArgument, "invalid root %d (root should be in the 0..%d range)", peer,
                  ranks);
    }
    if (ElementBytes(type) == 0) return Fail(ncclInvalidArgument, "invalid type %d", type);
    if (count > SIZE_MAX / ElementBytes(type)) return Fail(ncclInvalidArgument, "invalid count");
    const std::optional<Reduction> reduction = communicator->FindReduction(op, type);
    if (!reduction) return Fail(ncclInvalidArgument, "invalid reduction operation %d", op);
    const int device = communicator->device();
    const std::shared_ptr<Stream> stream = ResolveStream(stream_handle, device);
    if (stream == nullptr || stream->device() != device) {
      return Fail(ncclUnhandledCudaError, "Cuda failure 'invalid resource handle'");
    }
    if (const cudaError_t error = StickyError(device)) {
      return Fail(ncclUnhandledCudaError, "Cuda failure %d", error);
    }

    Call call = {kind,
                 static_cast<const std::byte*>(input),
                 static_cast<std::byte*>(output),
                 count,
                 type,
                 peer,
                 *reduction};
    if (count == 0 && !call.point_to_point()) return ncclSuccess;
    if (const Profiler* profiler = communicator->profiler()) {
      if (group.profiled == nullptr) group.profiled_by = communicator;
      call.profiled =
          profiler->NoteCall(call, stream_handle, Capture::Of(*stream) != nullptr, group.profiled);
    }
    group.Add(communicator, stream, call);
    return ncclSuccess;
  });
}

}  // namespace

extern "C" {

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return Issue(CallKind::kAllReduce, input, output, count, type, op, 0, comm, stream);
}

ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return Issue(CallKind::kReduce, input, output, count, type, op, root, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return Issue(CallKind::kReduceScatter, input, output, count, type, op, 0, comm, stream);
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return Issue(CallKind::kBroadcast, input, output, count, type, ncclSum, root, comm, stream);
}

ncclResult_t ncclBcast(void* data, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return Issue(CallKind::kBroadcast, data, data, count, type, ncclSum, root, comm, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return Issue(CallKind::kAllGather, input, output, count, type, ncclSum, 0, comm, stream);
}

ncclResult_t ncclAlltoAll(const void* input, void* output, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream) {
  return Issue(CallKind::kAllToAll, input, output, count, type, ncclSum, 0, comm, stream);
}

ncclResult_t ncclGather(const void* input, void* output, size_t count, ncclDataType_t type,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return Issue(CallKind::kGather, input, output, count, type, ncclSum, root, comm, stream);
}

ncclResult_t ncclScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                         int root, ncclComm_t comm, cudaStream_t stream) {
  return Issue(CallKind::kScatter, input, output, count, type, ncclSum, root, comm, stream);
}

// The twins of later releases, whose last argument only tunes the call.
#ifndef NCCL_COLLCONFIG_INITIALIZER
struct ncclCollConfig_t;
#endif

#define BUFFERS const void *input, void *output, size_t count, ncclDataType_t type
#define PLACE ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *
#define TWIN(name, parameters, ...) \
  ncclResult_t name##Config parameters { return name(input, output, count, type, __VA_ARGS__); }

TWIN(ncclAllReduce, (BUFFERS, ncclRedOp_t op, PLACE), op, comm, stream)
TWIN(ncclReduce, (BUFFERS, ncclRedOp_t op, int root, PLACE), op, root, comm, stream)
TWIN(ncclReduceScatter, (BUFFERS, ncclRedOp_t op, PLACE), op, comm, stream)
TWIN(ncclBroadcast, (BUFFERS, int root, PLACE), root, comm, stream)
TWIN(ncclAllGather, (BUFFERS, PLACE), comm, stream)
TWIN(ncclAlltoAll, (BUFFERS, PLACE), comm, stream)
TWIN(ncclGather, (BUFFERS, int root, PLACE), root, comm, stream)
TWIN(ncclScatter, (BUFFERS, int root, PLACE), root, comm, stream)

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return Issue(CallKind::kSend, input, nullptr, count, type, ncclSum, peer, comm, stream);
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return Issue(CallKind::kRecv, nullptr, output, count, type, ncclSum, peer, comm, stream);
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  std::shared_ptr<Communicator> communicator;
  if (const ncclResult_t result = FindReady(comm, communicator)) return result;
  if (op == nullptr || scalar == nullptr || ElementBytes(type) == 0) {
    return Fail(ncclInvalidArgument, "ncclRedOpCreatePreMulSum: invalid argument");
  }
  Factor factor;
  if (residence == ncclScalarDevice) {
    factor.on_device = scalar;
  } else {
    std::memcpy(factor.value.data(), scalar, ElementBytes(type));
  }
  *op = communicator->AddReduction(type, factor);
  return ncclSuccess;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  const std::shared_ptr<Communicator> communicator = Communicators::Find(comm);
  if (communicator != nullptr && communicator->RemoveReduction(op)) return ncclSuccess;
  return Fail(ncclInvalidArgument, "ncclRedOpDestroy: operator unknown to this communicator.");
}

}  // extern "C"
}  // namespace ranktape::sim
