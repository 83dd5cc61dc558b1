// Reads the Python stack of a live process from outside, without stopping or signalling it.
#pragma once

#include <string>
#include <vector>

#include "tape/format/record.h"

namespace ranktape {

// The main thread's frames, innermost first, as "file:line\tfunction". `interpreter` is the
// process's newest record of that kind. Empty if they cannot be read.
std::vector<std::string> ReadPythonStack(int pid, const Record& interpreter);

}  // namespace ranktape
