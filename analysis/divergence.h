// Findings from calls that should have matched and did not.
#pragma once

#include <optional>
#include <vector>

#include "analysis/finding.h"
#include "analysis/wait_graph.h"

namespace ranktape {

// At most one for each group's collectives and each pair's messages: where they first went apart.
// Where a rank that handled an error then fell out of step, that error is the finding.
std::vector<Finding> FindDivergences(const Job& job, const WaitGraph& graph);

// A rank that fell out of step may go on to wait in another group, and so close a cycle. Returns
// the handled error of the ranks that are missing from this slot, if that is what led there.
std::optional<Finding> FindErrorBehindCycle(const Job& job, const WaitGraph& graph,
                                            WaitGraph::Slot slot);

}  // namespace ranktape
