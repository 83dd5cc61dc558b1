// Decides whether an error that a rank caught is the reason why its calls differ from its peers'.
// The typical case is a loop that catches an out-of-memory error and skips the batch on one rank
// only. divergence.cc and waits/cycles.cc ask here before they blame the calls themselves.
#pragma once

#include <optional>

#include "analysis/diagnosis/calls/sides.h"
#include "analysis/diagnosis/finding.h"

namespace ranktape {

// Blames the latest error of a side whose members have all had more errors than another side's, if
// that error can have led to this slot. With `only_recent`, an error that lies more than one step
// back does not count, unless a fault injected it or it came after the side's previous call.
std::optional<Finding> FindHandledError(const ChannelView& view, const Partition& partition,
                                        bool only_recent);

// Finds a run in which every member skipped equally many batches, but at different times. Nothing
// hangs, and yet calls of different batches were paired in between, so the outcome is `corruption`.
std::optional<Finding> FindSkipsThatCancel(const ChannelView& view);

// Blames an error that came before `where` in the same step, unless the rank carried on with its
// batch.
std::optional<Finding> FindErrorInStep(const Job& job, Position where);

}  // namespace ranktape
