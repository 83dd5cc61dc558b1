// Findings from calls that should have matched and did not.
#pragma once

#include <vector>

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// For each group's collectives and each pair's messages: where members first went apart, even if
// their calls still paired. Where a rank that handled an error then fell out of step, that error
// is the finding.
std::vector<Finding> FindDivergences(const History& history, const WaitGraph& graph);

}  // namespace ranktape
