// Two members make no majority. But each can be held to what it does in its other steps.
#pragma once

#include <optional>

#include "analysis/diagnosis/calls/sides.h"
#include "tape/job/history.h"

namespace ranktape {

// For a channel of two members that has failed: the step from which one has made more calls than
// the other, if in that step just one of them broke its routine.
std::optional<Finding> FindBreakOfRoutine(const History& history, const ChannelView& view);

}  // namespace ranktape
