// Finds deadlocks that a healthy run was spared only by its transport.
//
// It runs the job through the blocking model again with one more rule holding, for example that a
// send waits for its receive. If the ranks then wait for each other, that is a hazard.
#pragma once

#include <vector>

#include "analysis/diagnosis/hazards.h"

namespace ranktape {

std::vector<HazardFinding> FindTransportHazards(const Job& job);

}  // namespace ranktape
