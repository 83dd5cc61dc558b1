// Finds where the members of a group first stopped making the same calls. This is the main check of
// this folder, and the source of `mismatch`, `missing-call`, `extra-call` and most `early-exit`s.
//
// That place may lie well before the hang. If rank 1 leaves out one all_reduce in a loop, its later
// ones pair with its peers' earlier ones, and the job hangs only at its end.
#pragma once

#include <vector>

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// Checks the collectives of each group, and the messages between each pair of ranks. If a rank
// handled an error and then fell out of step, the finding is that error and not the calls.
std::vector<Finding> FindDivergences(const History& history, const WaitGraph& graph);

}  // namespace ranktape
