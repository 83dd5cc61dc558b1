// Finds ranks that keep running but no longer train: they caught an error, went on to batch after
// batch, and never finished another step. For example, a loop that holds on to the tensors of a
// batch that ran out of memory makes every later batch run out of memory too.
#pragma once

#include <optional>

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// For a run in which no rank failed and none waits for another. The finding blames the first of the
// errors, and its outcome is `hang`.
std::optional<Finding> FindFutileRetries(const Job& job);

}  // namespace ranktape
