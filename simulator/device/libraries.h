// Finds the simulator's other libraries, which lie beside this one.
#pragma once

#include <string>

namespace ranktape::sim {

std::string LibraryPath(const char* file_name);

// Null if the simulated driver has no such function.
void* FindDriverFunction(const char* name);

}  // namespace ranktape::sim
