// Runs each step of a script on the thread that it names, and enters each rank's in order.
#pragma once

#include <functional>
#include <vector>

#include "replayer/script/script.h"

namespace ranktape {

// Returns once all have been performed. Two steps of a rank overlap only where the earlier one
// blocks and the later may overtake it. `steps` says how many each slot has, and `streams` has the
// script's declarations.
void RunOnThreads(ScriptReader& script, std::vector<size_t> counts, const Actions& streams,
                  const std::function<void(const Instruction&)>& perform);

}  // namespace ranktape
