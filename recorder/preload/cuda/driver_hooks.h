// The CUDA driver's entry points, for a job that looks them up instead of linking them. That is how
// every CUDA runtime reaches them, a static one included.
#pragma once

#include <atomic>

namespace ranktape::preload {

// What to hand out for the driver's exported symbol `name`, such as "cuMemAlloc_v2", which was
// found at `real`: its hook, or `real` if it has none. It makes no call to dlsym.
void* DriverHookFor(const char* name, void* real);
// Call it after dlclose: another library may be loaded where a hook's function was.
void ForgetUnloadedDrivers();

// An entry of the table, which the linker gathers from each DRIVER_HOOK.
struct DriverHook {
  const char* symbol;
  int since;
  void* (*function)();
  std::atomic<void*> real;
};

}  // namespace ranktape::preload
