// What CUDA keeps per thread and per device, beside streams and memory.
#pragma once

#include <driver_types.h>

#include <memory>

#include "simulator/device/stream.h"

namespace ranktape::sim {

struct ThreadState {
  int device = 0;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  // While muted, kernels, copies and memsets do nothing, because the numerics layer computes the
  // same result on the CPU. Allocations and waits stay real.
  bool muted = false;
  // Whether muted code tried to read device memory, and so saw zeros.
  bool read_while_muted = false;
};
ThreadState& ThisThread();

// Whether this process can use CUDA: it sees a device, and was not forked from one that used it.
cudaError_t CheckProcess();

// CheckProcess, and then the current device's sticky error. Makes that device's context active.
cudaError_t EnterContext();
void ActivateContext(int device);
bool ContextIsActive(int device);

// An error in device code fails every later call on that device. The first one stays.
void SetStickyError(int device, cudaError_t error);
cudaError_t StickyError(int device);

// Resolves the default-stream handles against `device`. Null if `handle` is no stream.
std::shared_ptr<Stream> ResolveStream(cudaStream_t handle, int device);

}  // namespace ranktape::sim
