// Findings from calls that should have matched and did not.
#pragma once

#include <vector>

#include "analysis/finding.h"
#include "analysis/wait_graph.h"

namespace ranktape {

// At most one for each group's collectives and each pair's messages: where they first went apart.
// Where a rank that handled an error then fell out of step, that error is the finding.
std::vector<Finding> FindDivergences(const Job& job, const WaitGraph& graph);

}  // namespace ranktape
