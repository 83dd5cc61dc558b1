// The launches of kernels and host functions. They are not recorded, only counted, so that the
// supervisor can see a thread that stays in one.
//
// Kernels are hooked in the driver alone. A kernel is known only to the runtime that registered it,
// and in a process with two runtimes an export of ours would send it to the wrong one.

#include "recorder/preload/cuda/cuda_hook.h"

namespace ranktape::preload {

LaunchCounter* TakeLaunchCounter(int16_t device) {
  for (uint32_t i = 0; i < Session::kLaunchCounters; ++i) {
    LaunchCounter& counter = session->launch_counters[i];
    if (ProcessId nobody = 0; !counter.process.compare_exchange_strong(nobody, own_ring->process))
      continue;
    counter.thread = ThreadOfRecord();
    counter.device = device;
    counter.owner = thread.id;
    for (uint32_t used = session->launch_counters_used;
         used <= i && !session->launch_counters_used.compare_exchange_weak(used, i + 1);) {
    }
    return &counter;
  }
  static constinit LaunchCounter unwatched{};
  return &unwatched;
}

DRIVER_HOOKS(cuLaunchKernel, _ptsz, 4000,
             (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
              unsigned y, unsigned z, unsigned shared, CUstream stream, void** values,
              void** extra),
             hook.Launching(function, grid_x, grid_y, grid_z, x, y, z, shared, stream, values,
                            extra))
DRIVER_HOOKS(cuLaunchCooperativeKernel, _ptsz, 9000,
             (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
              unsigned y, unsigned z, unsigned shared, CUstream stream, void** values),
             hook.Launching(function, grid_x, grid_y, grid_z, x, y, z, shared, stream, values))
DRIVER_HOOKS(cuLaunchKernelEx, _ptsz, 11060,
             (const CUlaunchConfig* config, CUfunction function, void** values, void** extra),
             hook.Launching(config, function, values, extra))

DRIVER_HOOKS(cuLaunchHostFunc, _ptsz, 10000, (CUstream stream, CUhostFn function, void* data),
             hook.Launching(stream, function, data))
RUNTIME_HOOKS(cudaLaunchHostFunc, _ptsz, (cudaStream_t stream, cudaHostFn_t function, void* data),
              hook.Launching(stream, function, data))

DRIVER_HOOKS(cuMemsetD8Async, _ptsz, 3020,
             (CUdeviceptr to, unsigned char value, size_t count, CUstream stream),
             hook.Launching(to, value, count, stream))
DRIVER_HOOKS(cuMemsetD32Async, _ptsz, 3020,
             (CUdeviceptr to, unsigned value, size_t count, CUstream stream),
             hook.Launching(to, value, count, stream))
DRIVER_HOOKS(cuMemcpyDtoDAsync_v2, _ptsz, 3020,
             (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
             hook.Launching(to, from, bytes, stream))
RUNTIME_HOOKS(cudaMemsetAsync, _ptsz, (void* to, int value, size_t bytes, cudaStream_t stream),
              hook.Launching(to, value, bytes, stream))

}  // namespace ranktape::preload
