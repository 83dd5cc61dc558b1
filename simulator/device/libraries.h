// Lets the simulated CUDA runtime find the simulator's other shared libraries, such as
// libcuda.so.1. They are in the same folder as the runtime's own.
#pragma once

#include <string>

namespace ranktape::sim {

// The path of a file in that folder.
std::string LibraryPath(const char* file_name);

// Loads the simulated driver, and returns its dlopen handle. Null if it is not there.
void* LoadDriver();

// Looks up a driver function as cuGetProcAddress does. `name` has no suffix such as _v2, and
// `version` is the CUDA version whose variant is wanted. With `per_thread`, it returns the variant
// for which stream 0 is the thread's own stream. Null if there is no such function.
void* FindDriverFunction(const char* name, int version, bool per_thread);

}  // namespace ranktape::sim
