// Finds the scenario files that a user's paths name.
#pragma once

#include <string>
#include <vector>

#include "tape/status.h"

namespace ranktape {

// A file stands for itself. A folder stands for the scenario files below it, sorted, and must hold
// one. Each file is listed once.
absl::StatusOr<std::vector<std::string>> FindScenarios(const std::vector<std::string>& paths);

}  // namespace ranktape
