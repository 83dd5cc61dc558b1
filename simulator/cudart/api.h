// What the entry points of the simulated CUDA runtime share.
//
// One entry point never calls another: a recorder would take that call for the job's.
#pragma once

#include <cuda_runtime_api.h>

#include "simulator/device/capture.h"
#include "simulator/device/context.h"

namespace ranktape::sim {

// Notes a failure as the thread's last error.
inline cudaError_t Result(cudaError_t error) {
  if (error != cudaSuccess && error != cudaErrorNotReady) ThisThread().last_error = error;
  return error;
}

// Runs `body` if the process can use CUDA at all.
template <typename Body>
cudaError_t InProcess(Body body) {
  const cudaError_t error = CheckProcess();
  return Result(error != cudaSuccess ? error : body());
}

// Runs `body` if the current device is usable.
template <typename Body>
cudaError_t InContext(Body body) {
  const cudaError_t error = EnterContext();
  return Result(error != cudaSuccess ? error : body());
}

// Runs `body` if the current device is usable, and no capture forbids a call that may wait.
template <typename Body>
cudaError_t OutsideCapture(Body body) {
  return InContext([&]() -> cudaError_t {
    const cudaError_t error = Capture::CheckUnsafeCall();
    return error != cudaSuccess ? error : body();
  });
}

// Runs `body`, which only asks about the stream that `handle` names.
template <typename Body>
cudaError_t AboutStream(cudaStream_t handle, Body body) {
  return InContext([&]() -> cudaError_t {
    const std::shared_ptr<Stream> stream = ResolveStream(handle, ThisThread().device);
    return stream != nullptr ? body(*stream) : cudaErrorInvalidResourceHandle;
  });
}

// Runs `body`, which uses that stream.
template <typename Body>
cudaError_t OnStream(cudaStream_t handle, Body body) {
  return AboutStream(handle, [&](Stream& stream) -> cudaError_t {
    const bool is_legacy = stream.kind() == Stream::Kind::kLegacy;
    const cudaError_t error = is_legacy ? Capture::CheckLegacyStream(stream.device()) : cudaSuccess;
    return error != cudaSuccess ? error : body(stream);
  });
}

// The host cannot wait for a captured stream, or ask whether it is done.
inline cudaError_t CheckNotCaptured(const Stream& stream) {
  const std::shared_ptr<Capture> capture = Capture::Of(stream);
  return capture != nullptr ? capture->Invalidate(cudaErrorStreamCaptureUnsupported) : cudaSuccess;
}

template <typename T, typename Value>
cudaError_t Store(T* out, const Value& value) {
  if (out == nullptr) return cudaErrorInvalidValue;
  *out = value;
  return cudaSuccess;
}

// Blocks the host, and then reports any error that the awaited work raised.
inline cudaError_t Await(const Markers& markers, int device) {
  Stream::Wait(markers);
  return StickyError(device);
}

inline cudaError_t AwaitDevice(int device) { return Await(Stream::DeviceFrontier(device), device); }

inline cudaStream_t PerThread(cudaStream_t handle) {
  return handle == nullptr ? cudaStreamPerThread : handle;
}

}  // namespace ranktape::sim

// Defines an entry point that takes `stream`, and the twin that programs built with
// --default-stream per-thread call, in which stream 0 is the calling thread's own.
#define RANKTAPE_SIM_STREAM_CALL(name, parameters, ...)          \
  extern "C" cudaError_t name parameters { return __VA_ARGS__; } \
  extern "C" cudaError_t name##_ptsz parameters {                \
    stream = ::ranktape::sim::PerThread(stream);                 \
    return __VA_ARGS__;                                          \
  }

// The same for an entry point whose `stream` is implied.
#define RANKTAPE_SIM_DEFAULT_STREAM_CALL(name, parameters, ...) \
  extern "C" cudaError_t name parameters {                      \
    cudaStream_t stream = cudaStreamLegacy;                     \
    return __VA_ARGS__;                                         \
  }                                                             \
  extern "C" cudaError_t name##_ptds parameters {               \
    cudaStream_t stream = cudaStreamPerThread;                  \
    return __VA_ARGS__;                                         \
  }
