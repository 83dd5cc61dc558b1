// The main loop of a replay worker. It reads the script twice: once to create all the streams,
// events and buffers that it will need, and once to perform the instructions in order.
//
// The blocking model (model/model.cc) takes a program through the same actions without a process.
// The two must react to faults in the same way, so change them together.
#pragma once

#include <string>

#include "replayer/worker/context.h"

namespace ranktape {

// Runs the script at `path`, which is number `index` in the control block. It then ends the process
// as the recorded program ended. If that had not ended, the worker waits to be killed.
[[noreturn]] void RunScript(const WorkerContext& context, const std::string& path, size_t index);

}  // namespace ranktape
