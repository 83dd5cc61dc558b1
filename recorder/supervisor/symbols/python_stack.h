// Reads the Python stack of a live process from outside, without stopping or signalling it. The
// watchdog uses this to show where a stalled rank is.
#pragma once

#include <string>
#include <vector>

#include "tape/format/record.h"

namespace ranktape {

// Returns the main thread's frames, innermost first, each as "file:line\tfunction". The result is
// empty if they cannot be read. `interpreter` is the process's newest `interpreter` record, which
// says where CPython's state lies in memory.
std::vector<std::string> ReadPythonStack(int pid, const Record& interpreter);

// The same for each of the process's other threads that is in Python code.
std::vector<std::vector<std::string>> ReadOtherPythonStacks(int pid, const Record& interpreter);

}  // namespace ranktape
