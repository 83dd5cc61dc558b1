// Parses and prints fault text, such as `kill rank=2 call=17`, as users give it to `--fault` and
// write it in scenarios. A plan is the list of faults for one run. docs/faults.md is the manual.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "faults/fault.h"

namespace ranktape {

inline constexpr size_t kMaxFaults = 32;

// A fault, with the strings that do not fit in the fixed-size `Fault`.
struct PlannedFault {
  std::string text;  // As the user wrote it.
  Fault fault;
  // The shell command of `reader=` or `writer=`, which is started while the fault holds the other
  // side.
  std::string command;
};

// Records and verdicts refer to a fault by its index in the plan.
using Plan = std::vector<PlannedFault>;

// A mistake gives a BadInput error that quotes the text and names the column.
absl::StatusOr<PlannedFault> ParseFault(const std::string& text);
absl::StatusOr<Plan> ParsePlan(const std::vector<std::string>& texts);
// The faults as the user wrote them.
std::vector<std::string> TextsOf(const Plan& plan);
// Text that ParseFault reads back as this fault. Keys that have their default are left out.
std::string PrintFault(const Fault& fault);
// The pattern for `path=` that matches just this path.
std::string GlobFor(std::string_view path);

// What a replay assumes that the program does when the fault fires, as words that follow "it": for
// example "skips the step (then=skip-step)". Empty if the fault needs no assumption, as with a
// kill.
std::string AssumedReaction(const Fault& fault);

}  // namespace ranktape
