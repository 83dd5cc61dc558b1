// The state that the simulated CUDA keeps for each thread and each device, apart from streams and
// memory: the current device, the last error, whether a context is active, and sticky errors.
#pragma once

#include <driver_types.h>

#include <memory>

#include "simulator/device/stream.h"

namespace ranktape::sim {

struct ThreadState {
  int device = 0;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  // While a thread is muted, its kernels, copies and memsets do nothing. The PyTorch layer
  // (simulator/pytorch/) mutes it to let PyTorch's CUDA code run, and computes the result on the
  // CPU. Allocations and waits still happen.
  bool muted = false;
  // Set if the thread tried to read device memory while it was muted, and so got zeros.
  bool read_while_muted = false;
};
ThreadState& ThisThread();

// Returns an error unless this process can use CUDA. It must see a device, and must not have been
// forked from a process that had used CUDA.
cudaError_t CheckProcess();

// Does what most CUDA calls do first: it runs CheckProcess, makes the current device's context
// active, and returns that device's sticky error, if it has one.
cudaError_t EnterContext();
void ActivateContext(int device);
bool ContextIsActive(int device);

// A sticky error is one in device code, such as an illegal address. Every later call on that device
// fails with it. Only the first is kept.
void SetStickyError(int device, cudaError_t error);
cudaError_t StickyError(int device);

// The stream behind a handle, or null if there is none. The handles for default streams, such as 0,
// give those of `device`.
std::shared_ptr<Stream> ResolveStream(cudaStream_t handle, int device);

}  // namespace ranktape::sim
