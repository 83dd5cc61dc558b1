// Most of a framework's tape can make no difference to a search, and would only slow it down.
#pragma once

#include "tape/job/job.h"

namespace ranktape {

// The job without those actions. A fault at one of its places has the same outcome, cause and site
// in both. That includes one that skips the rest of a step, from any allocation on.
Job Pruned(Job job);

}  // namespace ranktape
