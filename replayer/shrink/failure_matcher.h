// Decides whether a job that `ranktape shrink` has cut down still shows the original failure. It is
// not enough that it fails. Removing calls easily makes a new hang, and the search would then
// shrink towards a bug that the user does not have.
//
// So the outcome, cause and site must be the same, every fault must fire, and the culprits must be
// among the original ones. A deadlock must be among ranks that were in the original cycle, waiting
// at the same sites.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/report/verdict.h"
#include "faults/plan.h"
#include "replayer/shrink/cuts.h"
#include "tape/job/history.h"

namespace ranktape {

class FailureMatcher {
 public:
  // `history` is the blocking model's run of the original `job` with its faults, and `failure` is
  // the verdict on that run.
  FailureMatcher(const Job& job, const History& history, Verdict failure);

  // Runs the smaller job in the blocking model. Returns its verdict if that is the same failure.
  std::optional<Verdict> Match(const Case& smaller, const Plan& plan) const;

 private:
  bool HasSameCycle(const Case& smaller, const History& history, const Verdict& verdict) const;

  Verdict failure_;
  bool needs_faults_;  // The original passes without its faults, and so must a smaller job.
  std::set<std::string> waits_;  // The sites at which the original's ranks stood.
  // A deadlock's ranks, and the sites where they wait.
  std::set<std::pair<Rank, std::string>> cycle_;
};

}  // namespace ranktape
