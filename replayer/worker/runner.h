// Takes one script through its steps, in order, and to its end. model/model.cc does the same
// without processes, and the two must agree.
#pragma once

#include <string>

#include "replayer/worker/context.h"

namespace ranktape {

// Ends the process as the program ended, or parks it.
[[noreturn]] void RunScript(const WorkerContext& context, const std::string& path, size_t index);

}  // namespace ranktape
