// The CUDA runtime: streams and host functions.

#include <algorithm>

#include "simulator/cudart/api.h"

namespace ranktape::sim {
namespace {

constexpr int kLeastPriority = 0;
constexpr int kGreatestPriority = -5;

cudaError_t Create(cudaStream_t* handle, unsigned flags, int priority) {
  return InContext([&] {
    if (handle == nullptr || flags > cudaStreamNonBlocking) return cudaErrorInvalidValue;
    const auto kind =
        flags == cudaStreamNonBlocking ? Stream::Kind::kNonBlocking : Stream::Kind::kBlocking;
    priority = std::clamp(priority, kGreatestPriority, kLeastPriority);
    *handle =
        reinterpret_cast<cudaStream_t>(Stream::Create(ThisThread().device, kind, priority).get());
    return cudaSuccess;
  });
}

cudaError_t CheckMayAsk(const Stream& stream) {
  const cudaError_t error = CheckNotCaptured(stream);
  return error != cudaSuccess ? error : Capture::CheckUnsafeCall();
}

cudaError_t Synchronize(Stream& stream) {
  if (const cudaError_t error = CheckMayAsk(stream)) return error;
  return Await(stream.Frontier(), stream.device());
}

cudaError_t Query(Stream& stream) {
  if (const cudaError_t error = CheckMayAsk(stream)) return error;
  return stream.Frontier().empty() ? StickyError(stream.device()) : cudaErrorNotReady;
}

unsigned Flags(const Stream& stream) {
  return stream.kind() == Stream::Kind::kNonBlocking ? cudaStreamNonBlocking : cudaStreamDefault;
}

cudaError_t LaunchHostFunction(cudaStream_t handle, cudaHostFn_t function, void* data) {
  if (function == Stream::WaitInHostFunction) {
    function(data);
    return cudaSuccess;
  }
  return OnStream(handle, [&](Stream& stream) {
    if (function == nullptr) return cudaErrorInvalidValue;
    const auto run = [function, data, device = stream.device()] {
      if (StickyError(device) == cudaSuccess) function(data);
    };
    return Submit(stream, {.run = run, .may_block = true});
  });
}

cudaError_t AddCallback(cudaStream_t handle, cudaStreamCallback_t callback, void* data,
                        unsigned flags) {
  return OnStream(handle, [&](Stream& stream) {
    if (callback == nullptr || flags != 0) return cudaErrorInvalidValue;
    if (const cudaError_t error = CheckNotCaptured(stream)) return error;
    const auto run = [=, device = stream.device()] { callback(handle, StickyError(device), data); };
    stream.Enqueue({.run = run, .may_block = true});
    return cudaSuccess;
  });
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return Create(stream, 0, 0); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return Create(stream, flags, 0);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return Create(stream, flags, priority);
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return InProcess([&] {
    const std::shared_ptr<Stream> stream = Stream::Find(handle);
    if (stream == nullptr) return cudaErrorInvalidResourceHandle;
    stream->Close();
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least != nullptr) *least = kLeastPriority;
  if (greatest != nullptr) *greatest = kGreatestPriority;
  return Result(EnterContext());
}

}  // extern "C"

RANKTAPE_SIM_STREAM_CALL(cudaStreamSynchronize, (cudaStream_t stream),
                         OnStream(stream, Synchronize))
RANKTAPE_SIM_STREAM_CALL(cudaStreamQuery, (cudaStream_t stream), OnStream(stream, Query))
RANKTAPE_SIM_STREAM_CALL(cudaStreamGetFlags, (cudaStream_t stream, unsigned* flags),
                         AboutStream(stream, [&](Stream& s) { return Store(flags, Flags(s)); }))
RANKTAPE_SIM_STREAM_CALL(cudaStreamGetPriority, (cudaStream_t stream, int* priority),
                         AboutStream(stream,
                                     [&](Stream& s) { return Store(priority, s.priority()); }))
RANKTAPE_SIM_STREAM_CALL(cudaStreamGetDevice, (cudaStream_t stream, int* device),
                         AboutStream(stream, [&](Stream& s) { return Store(device, s.device()); }))
RANKTAPE_SIM_STREAM_CALL(cudaStreamGetId, (cudaStream_t stream, unsigned long long* id),
                         AboutStream(stream, [&](Stream& s) { return Store(id, s.id()); }))
RANKTAPE_SIM_STREAM_CALL(cudaLaunchHostFunc,
                         (cudaStream_t stream, cudaHostFn_t function, void* data),
                         LaunchHostFunction(stream, function, data))
RANKTAPE_SIM_STREAM_CALL(cudaStreamAddCallback,
                         (cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                          unsigned flags),
                         AddCallback(stream, callback, data, flags))

}  // namespace ranktape::sim
