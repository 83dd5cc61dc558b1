// Explains ranks that are alive but issue no more calls, such as one that is stuck in its data
// loader or writes a checkpoint to a slow disk. waits.h decides which ranks those are.
#pragma once

#include <vector>

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// Returns a `stall` of `ranks`, with what the first of them was last doing. If the tape shows why
// they are idle, it returns that instead: an error, a helper process that died, or a free of GPU
// memory in their process that keeps them from launching. `ranks` must not be empty.
Finding ExplainIdleRanks(const History& history, const WaitGraph& graph,
                         const std::vector<Rank>& ranks);

}  // namespace ranktape
