// Makes a job fit smaller hardware, or less time. Ranks, steps and calls keep their numbers, so
// that faults and verdicts read as they would for the whole.
#pragma once

#include <string>
#include <vector>

#include "faults/plan.h"
#include "tape/job/job.h"

namespace ranktape {

// As the user typed them. Empty: not given.
struct Fit {
  std::string steps;
  std::string ranks;
  std::string scale;
};

struct Fitted {
  Job job;
  Plan plan;
  std::vector<bool> absent;  // By rank. Empty if none is.
  std::vector<std::string> notes;
};

// A fit with which the model finds a failure that the whole does not have is a CannotRun.
absl::StatusOr<Fitted> FitJob(const Job& job, const Plan& plan, const Fit& fit);

// The three ways, one file each. Steps count from 0, and `last` is included.
absl::Status KeepSteps(Job& job, uint64_t first, uint64_t last);
absl::Status KeepOnlyRanks(Fitted& fitted);
void Scale(Fitted& fitted, double factor);

}  // namespace ranktape
