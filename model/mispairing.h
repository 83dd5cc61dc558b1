// Finds silent corruption in a run of the blocking model. A rank that skips a step makes fewer
// calls than its peers, so NCCL pairs its next calls with their earlier ones. If the sizes match,
// those calls finish and give wrong data.
//
// A replay worker notices that by checking the data. The blocking model has no data, so it compares
// the numbers that the calls had in their programs (see NumberCalls).
#pragma once

#include <map>

#include "model/devices.h"

namespace ranktape {

// For each rank that has skipped calls, by action index in the run: the number that the call had in
// the original program. A call that is not listed has the number of its slot.
using CallNumbers = std::map<size_t, std::map<size_t, uint32_t>>;

// Looks for a finished slot whose calls have different numbers. For the first that it finds, it
// appends a kBadData action to a program in `job`, as a worker would have recorded one.
void MarkMispairedCalls(const Devices& devices, const CallNumbers& numbers, Job& job);

}  // namespace ranktape
