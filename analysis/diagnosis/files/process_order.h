// Writes into a job's programs the order that their processes' starts and ends prove.
//
// A child starts after what its parent did before the fork, and a parent that has waited for a
// child goes on after all that the child did. Likewise the second command of a script starts after
// the first has ended. A reader that is ordered after a writer in this way does not race with it.
#pragma once

#include <vector>
#include "analysis/load/recorded_run.h"

namespace ranktape {

// Adds a `post` to the earlier program and an `await` to the later one for each such order. Helpers
// that share no file with another program are left alone, and so is a job with no shared file.
void OrderProcesses(const std::vector<ProcessLifetime>& processes, Job& job);

}  // namespace ranktape
