// Makes a job smaller before `ranktape explore` runs it thousands of times in the blocking model.
// Most of a PyTorch tape cannot change the result of any run: polls, repeated tensor allocations
// from one line, and waits that a later wait makes redundant.
#pragma once

#include "tape/job/job.h"

namespace ranktape {

// Returns the job without those actions. A fault at any of the job's places (places.h) gives the
// same outcome, cause and site in both jobs. That holds even for a fault that skips the rest of a
// step, from any allocation on.
Job Pruned(Job job);

}  // namespace ranktape
