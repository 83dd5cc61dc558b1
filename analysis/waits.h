// Findings and words from the wait graph alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/finding.h"
#include "analysis/wait_graph.h"

namespace ranktape {

// Why ranks wait in vain when no rank failed and all calls agree: a deadlock, a stall, a rank
// that left with work in flight, or the transport.
std::optional<Finding> ExplainWaits(const History& history, const WaitGraph& graph);

// One line for each set of ranks that wait alike.
std::vector<std::string> DescribeWaits(const Job& job, const WaitGraph& graph);

// A deadlock that the run was spared only because its sends were eager.
std::optional<Hazard> FindSendHazard(const Job& job);

}  // namespace ranktape
