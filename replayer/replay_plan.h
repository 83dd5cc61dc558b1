// Checks a plan of faults against the tape that it is to be replayed on. Some faults work only on a
// live job (`no-nccl`), and some need what a tape may lack (`nccl-error` on a tape with only Gloo).
#pragma once

#include "faults/plan.h"
#include "tape/job/job.h"

namespace ranktape {

// Returns an error that names the first fault which cannot apply. Otherwise it returns the plan, in
// which a `leak` with no `capacity=` has been given the tape's.
absl::StatusOr<Plan> FitPlan(Plan plan, const Job& job);

}  // namespace ranktape
