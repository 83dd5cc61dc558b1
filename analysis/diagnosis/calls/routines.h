// Decides which of two ranks went wrong by comparing each with its own other steps. Two ranks make
// no majority, so divergence.cc falls back on this for a group of two or a pair's messages.
//
// For example, if both ranks make 3 calls in most steps, and rank 1 made 2 in step 7, then rank 1
// left one out.
#pragma once

#include <optional>

#include "analysis/diagnosis/calls/sides.h"
#include "analysis/diagnosis/finding.h"
#include "tape/job/history.h"

namespace ranktape {

// For a channel whose calls hung or disagreed. Finds the step from which one member has made more
// calls than the other, and blames the member that departed from its usual count in that step.
// Returns nothing if both did, or if the channel does not have two members. The finding has
// `lacks_majority` in a job of only two ranks, or if the counts have varied in other steps too.
std::optional<Finding> FindBreakOfRoutine(const History& history, const ChannelView& view);

}  // namespace ranktape
