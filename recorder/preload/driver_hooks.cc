#include "recorder/preload/driver_hooks.h"

namespace ranktape::preload {

void* DriverHookFor(const char*, void* real) { return real; }

}  // namespace ranktape::preload
