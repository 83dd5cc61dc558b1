// Hands out hooks to a job that looks up the CUDA driver's functions at run time, with dlsym or
// cuGetProcAddress. LD_PRELOAD does not affect such look-ups, and every CUDA runtime reaches the
// driver this way, a statically linked one included.
#pragma once

#include <atomic>

namespace ranktape::preload {

// The job has looked up the driver's symbol `name`, such as "cuMemAlloc_v2", and found it at
// `real`. Returns the hook to give the job, or `real` if there is none. It does not call dlsym.
void* DriverHookFor(const char* name, void* real);
// Call this after dlclose, because another library may be loaded where the driver's functions were.
void ForgetUnloadedDrivers();

// One row of the table of hooks. Each DRIVER_HOOK in cuda_hook.h defines one, and the linker
// gathers them in one section.
struct DriverHook {
  const char* symbol;
  int since;
  void* (*function)();
  std::atomic<void*> real;
};

}  // namespace ranktape::preload
