// Decides whether an error that a rank handled is what put it out of step.
#pragma once

#include <optional>

#include "analysis/diagnosis/calls/sides.h"

namespace ranktape {

// The error of a side that has had more than the others. With `only_fresh`, it must have come in
// the step of the split or the one before.
std::optional<Finding> FindHandledError(const ChannelView& view, const Split& split,
                                        bool only_fresh);

// Every member dropped as many batches as the others, at different times. Nothing hangs, and in
// between, calls of different batches are paired.
std::optional<Finding> FindSkipsThatCancel(const ChannelView& view);

}  // namespace ranktape
