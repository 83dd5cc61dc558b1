// The CUDA driver's entry points, for a job that looks them up instead of linking them.
#pragma once

namespace ranktape::preload {

// What to hand out for the driver's exported symbol `name`, such as "cuMemAlloc_v2", which was
// found at `real`: its hook, or `real` if it has none. It makes no call to dlsym.
void* DriverHookFor(const char* name, void* real);

}  // namespace ranktape::preload
