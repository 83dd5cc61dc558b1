// Finds the simulator's other libraries, which lie beside this one.
#pragma once

#include <string>

namespace ranktape::sim {

std::string LibraryPath(const char* file_name);

// Null if it is not there.
void* LoadDriver();

// The driver's function of this plain name, as that version of CUDA had it. With `per_thread`, its
// twin in which stream 0 is the thread's own. Null if there is none.
void* FindDriverFunction(const char* name, int version, bool per_thread);

}  // namespace ranktape::sim
