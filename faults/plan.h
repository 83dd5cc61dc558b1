// Fault text, read into a plan. docs/faults.md is its manual.
#pragma once

#include <string>
#include <vector>

#include "faults/trigger.h"
#include "tape/status.h"

namespace ranktape {

inline constexpr size_t kMaxFaults = 32;

struct PlannedFault {
  std::string text;  // As the user wrote it.
  Fault fault;
  std::string reader;  // A shell command to start while the writer is held.
};

using Plan = std::vector<PlannedFault>;

absl::StatusOr<PlannedFault> ParseFault(const std::string& text);
absl::StatusOr<Plan> ParsePlan(const std::vector<std::string>& texts);

}  // namespace ranktape
