// Finds a small job that fails as a large one does. The model judges every try.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/diagnosis/verdict.h"
#include "faults/plan.h"

namespace ranktape {

struct Shrunk {
  std::string tape;  // A text tape.
  std::vector<std::string> faults;
  std::vector<Rank> origins;  // By rank: its number in the input.
  Verdict verdict;            // The model's.
  bool ran_out = false;       // The search used up its budget, so a smaller job may exist.
};

// "3 ranks, 12 actions, 1 fault"
std::string DescribeSize(const Job& job, size_t faults);

// The result has the input's outcome, cause and site, and its culprits are among the input's.
// `progress` is told the size whenever that has fallen.
absl::StatusOr<Shrunk> Shrink(const Job& job, const Plan& given,
                              const std::function<void(const std::string&)>& progress = {});

}  // namespace ranktape
