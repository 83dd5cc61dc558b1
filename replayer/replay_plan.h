// Fits a plan of faults to a tape.
#pragma once

#include "faults/plan.h"
#include "tape/job/job.h"

namespace ranktape {

// An error for a fault that cannot apply to the tape. A leak gets the tape's capacity.
absl::StatusOr<Plan> FitPlan(Plan plan, const Job& job);

}  // namespace ranktape
