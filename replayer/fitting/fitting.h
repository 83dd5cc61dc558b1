// Cuts a job down so that its replay fits smaller hardware or takes less time. It implements
// `replay --steps`, `--ranks` and `--scale`. Ranks, steps and calls keep their original numbers, so
// faults and verdicts read as they would for the whole job.
#pragma once

#include <string>
#include <vector>

#include "faults/plan.h"
#include "tape/job/job.h"

namespace ranktape {

// The values of the three flags, as the user typed them. One that was not given is empty.
struct Fit {
  std::string steps;
  std::string ranks;
  std::string scale;
};

struct Fitted {
  Job job;
  Plan plan;                       // The faults, adjusted to match the smaller job.
  std::vector<bool> absent;        // By rank: `--ranks` left it out. Empty without that flag.
  std::vector<std::string> notes;  // For the user: what was cut.
};

// Applies the flags, and checks each cut in the blocking model. It gives a CannotRun error if a cut
// makes a failure that the whole job does not have, or if `--scale` changes the verdict.
absl::StatusOr<Fitted> FitJob(const Job& job, const Plan& plan, const Fit& fit);

// Keeps the steps from `first` to `last` inclusive, counted from 0, with the groups, memory and
// open files that they begin with. It is in steps.cc.
absl::Status KeepSteps(Job& job, uint64_t first, uint64_t last);
// Takes the `absent` ranks out of all groups, and drops the messages to and from them. It is in
// ranks.cc.
absl::Status KeepOnlyRanks(Fitted& fitted);
// Multiplies the sizes of memory, files and large calls by `factor`. It is in scale.cc.
void Scale(Fitted& fitted, double factor);

}  // namespace ranktape
