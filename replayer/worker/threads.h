// Runs the script of a process that used several threads. Each instruction is performed on a thread
// that stands for the recorded one.
//
// The job's threads handed work to each other through locks that a tape does not show. So the
// worker does not let its threads run freely: each rank's instructions are entered in their
// recorded order.
#pragma once

#include <functional>
#include <vector>

#include "replayer/script/script.h"

namespace ranktape {

// Calls `perform` for every instruction, and returns once all are done. An instruction normally
// starts only after the rank's previous one has returned. It starts earlier only if that one has
// blocked, and MayOvertake allows it. `counts` has the number of instructions for each slot, and
// `streams` the script's declarations of blocking streams.
void RunOnThreads(ScriptReader& script, std::vector<size_t> counts, const Actions& streams,
                  const std::function<void(const Instruction&)>& perform);

}  // namespace ranktape
