// Finds calls of different steps that the model paired, after a rank had skipped some.
#pragma once

#include <map>

#include "model/devices.h"

namespace ranktape {

// By rank and action: the number that a call had in the rank's program, once that has skipped some.
using CallNumbers = std::map<size_t, std::map<size_t, uint32_t>>;

// A worker finds mispaired calls by their data. Here they are found by their numbers, and the first
// is marked in `job` as a worker would.
void MarkMispairedCalls(const Devices& devices, const CallNumbers& numbers, Job& job);

}  // namespace ranktape
