// Says why ranks wait for each other, though no group's calls disagree.
#pragma once

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// A deadlock, or what led to it: an error, a call that was left out, a group made by only some.
Finding ExplainCycle(const History& history, const WaitGraph& graph);

}  // namespace ranktape
