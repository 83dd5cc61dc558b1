// Explains a cycle of waits in which no group's calls disagree. For example, rank 0 calls into
// group A and then group B, while rank 1 calls into B and then A. waits.h comes here when the wait
// graph has a cycle.
#pragma once

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// Returns a `deadlock`, unless something else led to the cycle: an error, a call that a rank left
// out or added, or a group that only some of its members began to create.
Finding ExplainCycle(const History& history, const WaitGraph& graph);

}  // namespace ranktape
