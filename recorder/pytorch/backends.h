// Marks each call on an NCCL backend as one framework call, with its shape and group. The hooks sit
// in the backend's vtable, so they see C++ callers such as DDP's reducer too.
#pragma once

#include <cstdint>

namespace ranktape::pytorch {

// `holder` is the address at which a Python object should keep its pointer to a backend. Hooks that
// backend's class, and names its group. False if no known class is there. Needs the GIL.
bool WatchBackend(uintptr_t holder, const char* group);

}  // namespace ranktape::pytorch
