// Whether a smaller job still has the failure of the one that it came from.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/diagnosis/verdict.h"
#include "faults/plan.h"
#include "replayer/shrink/cuts.h"
#include "tape/job/history.h"

namespace ranktape {

class FailureMatcher {
 public:
  // `history` and `failure` are of the model's run of `job`, with its faults.
  FailureMatcher(const Job& job, const History& history, Verdict failure);

  // The model's verdict on the case, if that is the same failure.
  std::optional<Verdict> Match(const Case& smaller, const Plan& plan) const;

 private:
  bool HasSameCycle(const Case& smaller, const History& history, const Verdict& verdict) const;

  Verdict failure_;
  bool needs_faults_;  // It passes without them, and so must the smaller job.
  std::set<std::string> waits_;
  std::set<std::pair<Rank, std::string>> cycle_;  // A deadlock's ranks, and where they wait.
};

}  // namespace ranktape
