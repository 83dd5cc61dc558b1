// Findings and words from the wait graph alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// Why ranks wait in vain when no rank failed and all calls agree: a deadlock, a stall, a rank
// that left with work in flight, or the transport.
std::optional<Finding> ExplainWaits(const History& history, const WaitGraph& graph);

// Ranks that ended in this way, and that stuck ranks wait for.
std::vector<Rank> AwaitedRanks(const Job& job, const WaitGraph& graph, End::How how);

// One line for each set of ranks that wait alike. Of many, those nearest the culprits are kept.
std::vector<std::string> DescribeWaits(const Job& job, const WaitGraph& graph,
                                       const std::vector<Rank>& culprits = {});

}  // namespace ranktape
