// Helpers for writing the functions of the simulated CUDA runtime. Most of those wrap their body in
// one of the templates below, which make the checks that CUDA makes first and set the thread's last
// error.
//
// One exported function must never call another. The recorder hooks them, and would take the inner
// call for one of the job's.
#pragma once

#include <cuda_runtime_api.h>

#include "simulator/device/capture.h"
#include "simulator/device/context.h"

namespace ranktape::sim {

// Returns `error`, after noting it for cudaGetLastError if it is a failure.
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

// Runs `body(Stream&)` for the stream that `handle` names. It is for calls that only ask about the
// stream.
template <typename Body>
cudaError_t AboutStream(cudaStream_t handle, Body body) {
  return InContext([&]() -> cudaError_t {
    const std::shared_ptr<Stream> stream = ResolveStream(handle, ThisThread().device);
    return stream != nullptr ? body(*stream) : cudaErrorInvalidResourceHandle;
  });
}

// Does the same for a call that puts work on the stream or waits for it. That may be forbidden on
// the legacy default stream during a capture.
template <typename Body>
cudaError_t OnStream(cudaStream_t handle, Body body) {
  return AboutStream(handle, [&](Stream& stream) -> cudaError_t {
    const bool is_legacy = stream.kind() == Stream::Kind::kLegacy;
    const cudaError_t error = is_legacy ? Capture::CheckLegacyStream(stream.device()) : cudaSuccess;
    return error != cudaSuccess ? error : body(stream);
  });
}

// A thread may not wait for a stream that is being captured, or ask whether it is done. Trying to
// returns an error, and invalidates the capture.
inline cudaError_t CheckNotCaptured(const Stream& stream) {
  const std::shared_ptr<Capture> capture = Capture::Of(stream);
  return capture != nullptr ? capture->Invalidate(cudaErrorStreamCaptureUnsupported) : cudaSuccess;
}

// Writes a result through a pointer that the job passed, which may be null.
template <typename T, typename Value>
cudaError_t Store(T* out, const Value& value) {
  if (out == nullptr) return cudaErrorInvalidValue;
  *out = value;
  return cudaSuccess;
}

// Blocks the calling thread until the markers are reached, and then returns the device's sticky
// error, which the awaited work may have raised.
inline cudaError_t Await(const Markers& markers, int device) {
  Stream::Wait(markers);
  return StickyError(device);
}

inline cudaError_t AwaitDevice(int device) { return Await(Stream::DeviceFrontier(device), device); }

inline cudaStream_t PerThread(cudaStream_t handle) {
  return handle == nullptr ? cudaStreamPerThread : handle;
}

}  // namespace ranktape::sim

// Defines a function that has a parameter named `stream`, and also its twin NAME_ptsz. Programs
// built with `--default-stream per-thread` call the twin, in which stream 0 is the calling thread's
// own.
#define RANKTAPE_SIM_STREAM_CALL(name, parameters, ...)          \
  extern "C" cudaError_t name parameters { return __VA_ARGS__; } \
  extern "C" cudaError_t name##_ptsz parameters {                \
    stream = ::ranktape::sim::PerThread(stream);                 \
    return __VA_ARGS__;                                          \
  }

// Does the same for a function that always uses the default stream, such as cudaMemcpy. Its twin is
// NAME_ptds.
#define RANKTAPE_SIM_DEFAULT_STREAM_CALL(name, parameters, ...) \
  extern "C" cudaError_t name parameters {                      \
    cudaStream_t stream = cudaStreamLegacy;                     \
    return __VA_ARGS__;                                         \
  }                                                             \
  extern "C" cudaError_t name##_ptds parameters {               \
    cudaStream_t stream = cudaStreamPerThread;                  \
    return __VA_ARGS__;                                         \
  }
