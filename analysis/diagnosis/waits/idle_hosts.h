// Findings from hosts that are alive and issue nothing.
#pragma once

#include <vector>

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// A stall of these ranks, with what they were last doing. Or what explains it: an error, a helper
// that died, or a free in their process that keeps them from launching.
Finding ExplainIdleHosts(const History& history, const WaitGraph& graph,
                         const std::vector<Rank>& ranks);

}  // namespace ranktape
