// Fault text, read into a plan. docs/faults.md is its manual.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "faults/fault.h"

namespace ranktape {

inline constexpr size_t kMaxFaults = 32;

struct PlannedFault {
  std::string text;  // As the user wrote it.
  Fault fault;
  std::string command;  // For a shell, to start during a hold.
};

using Plan = std::vector<PlannedFault>;

absl::StatusOr<PlannedFault> ParseFault(const std::string& text);
absl::StatusOr<Plan> ParsePlan(const std::vector<std::string>& texts);
std::vector<std::string> TextsOf(const Plan& plan);
// The text that ParseFault reads back, without defaults.
std::string PrintFault(const Fault& fault);

// What a replay takes the program to do about the fault, after "it". Empty if nothing is assumed.
std::string AssumedReaction(const Fault& fault);

}  // namespace ranktape
