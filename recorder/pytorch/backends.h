// Adds what PyTorch knows to the NCCL calls that the preload library records: the operation as the
// user called it (such as `barrier`), the tensor's shape and the process group's name.
//
// It hooks the methods in the vtable of ProcessGroupNCCL, so it also sees callers in C++, such as
// DDP's reducer.
#pragma once

#include <cstdint>

namespace ranktape::pytorch {

// Hooks a backend's class and gives its group a name. `holder` is the address at which a Python
// object should keep its pointer to the backend. Returns false if no known class is found there.
// The caller must hold the GIL.
bool WatchBackend(uintptr_t holder, const char* group);

}  // namespace ranktape::pytorch
