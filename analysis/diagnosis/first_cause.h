// Runs the checks in calls/, errors/, files/ and waits/, and picks the finding that came first.
// diagnosis.cc then turns that finding into the outcome of the run.
//
// In a recorded run the clock says which finding came first. In a replay or a run of the blocking
// model, the number of finished steps does. A finding that only reports a peer's failure loses to
// every other, and wrong results lose to a crash or a hang.
#pragma once

#include <optional>
#include <vector>

#include "analysis/diagnosis/files/ordering.h"
#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

struct FirstCause {
  std::optional<Finding> finding;
  // Findings that rest on a guess alone, such as step counts that differ while all calls agree.
  // They decide nothing, and become notes.
  std::vector<Finding> guesses;
};

// Returns nothing if the history shows no failure. Later findings that the first one cannot have
// led to become its asides, and add their culprits to it if they are of the same kind.
FirstCause FindFirstCause(const History& history, const WaitGraph& graph, const FileUses& files,
                          Ordering& ordering);

}  // namespace ranktape
