// Takes one program through its actions, in order, and to its end. analysis/model.cc does the same
// without processes, and the two must agree.
#pragma once

#include <string>

#include "replayer/worker/coordinator.h"
#include "tape/job.h"

namespace ranktape {

// Ends the process as the program ended, or parks it.
[[noreturn]] void RunProgram(const Job& job, size_t index, const std::string& folder,
                             const Coordinator& coordinator);

}  // namespace ranktape
