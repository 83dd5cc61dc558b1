// Finds ranks that caught an error, went on to batch after batch, and never finished another step.
#pragma once

#include <optional>

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// For a run in which nothing else went wrong: no rank failed, and none waits for another.
std::optional<Finding> FindFutileTries(const Job& job);

}  // namespace ranktape
