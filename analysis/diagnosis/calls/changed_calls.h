// Calls that a fault left out, added, swapped or changed. The tape says which, so there is no need
// to infer it from how the ranks' calls line up.
#pragma once

#include <optional>

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// For a job whose calls all paired: it went on without their results.
std::optional<Finding> FindChangedCall(const Job& job);

// Puts a divergence or a wait down to the changed call that came before it, if there is one.
Finding WithChangedCall(const Job& job, Finding symptom);

}  // namespace ranktape
