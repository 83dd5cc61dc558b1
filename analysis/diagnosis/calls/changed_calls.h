// Blames a call that an injected fault skipped, repeated, swapped or changed. The tape records
// where such a fault fired, so there is no need to infer the place from how the ranks' calls line
// up, as divergence.h does.
#pragma once

#include <optional>

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// For a run in which nothing hung or crashed. If such a fault fired, the calls paired all the same
// and gave wrong results, so the finding's outcome is `corruption`.
std::optional<Finding> FindChangedCall(const Job& job);

// If `symptom` is about calls that differ or do not meet, and such a fault fired before it, returns
// a finding at the fault. Otherwise it returns `symptom`.
Finding WithChangedCall(const Job& job, Finding symptom);

}  // namespace ranktape
