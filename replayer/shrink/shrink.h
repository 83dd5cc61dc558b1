// `ranktape shrink`: turns a large failing job into a small text tape with the same failure, which
// a person can read and CI can run. It keeps removing ranks and actions (cuts.h), runs each try in
// the blocking model, and keeps the cut if the failure is still the same (failure_matcher.h).
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/report/verdict.h"
#include "faults/plan.h"

namespace ranktape {

struct Shrunk {
  std::string tape;                 // The small job, as a text tape.
  std::vector<std::string> faults;  // The faults that it needs, as text.
  std::vector<Rank> origins;        // For each rank, its number in the input.
  Verdict verdict;                  // The blocking model's verdict on it.
  bool ran_out = false;             // The search used up its budget, so a smaller job may exist.
};

// Returns text such as "3 ranks, 12 actions, 1 fault".
std::string DescribeSize(const Job& job, size_t faults);

// Shrinks the job under the `given` faults. The result has the input's outcome, cause and site, and
// its culprits are among the input's. `progress` gets a DescribeSize text each time the job gets
// smaller.
absl::StatusOr<Shrunk> Shrink(const Job& job, const Plan& given,
                              const std::function<void(const std::string&)>& progress = {});

}  // namespace ranktape
