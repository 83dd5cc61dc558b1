#include "replayer/shrink/failure_matcher.h"

#include <algorithm>

#include "analysis/report/verdict.h"
#include "model/model.h"
#include "model/wait_graph.h"

namespace ranktape {
namespace {

bool Passes(const Job& job) { return VerdictOf(RunModel(job, {}).history).outcome == Outcome::kOk; }

std::set<std::pair<Rank, std::string>> CycleOf(const History& history, const Verdict& verdict) {
  std::set<std::pair<Rank, std::string>> cycle;
  if (verdict.cause != Cause::kDeadlock) return cycle;
  const WaitGraph graph(history.job);
  for (const Rank rank : graph.Cycle()) {
    const std::optional<Devices::Call> call = graph.HeldUpBy(rank);
    cycle.emplace(rank, history.job.texts[call ? graph.devices().ActionOf(*call).site : 0]);
  }
  return cycle;
}

// A rank that stands still alone shows nothing of what it held up.
bool HoldsOthersUp(const Verdict& verdict) {
  return verdict.cause == Cause::kStall &&
         std::ranges::any_of(verdict.progress, [](const Progress& row) { return !row.op.empty(); });
}

}  // namespace

FailureMatcher::FailureMatcher(const Job& job, const History& history, Verdict failure)
    : failure_(std::move(failure)),
      needs_faults_(!failure_.faults.empty() && Passes(job)),
      cycle_(CycleOf(history, failure_)) {
  for (const Progress& row : failure_.progress) waits_.insert(row.site);
}

// Cuts easily make new deadlocks, among ranks that only stood by.
bool FailureMatcher::HasSameCycle(const Case& smaller, const History& history,
                                  const Verdict& verdict) const {
  return std::ranges::all_of(CycleOf(history, verdict), [&](const auto& wait) {
    return cycle_.contains({smaller.origins[wait.first], wait.second});
  });
}

std::optional<Verdict> FailureMatcher::Match(const Case& smaller, const Plan& plan) const {
  const History history = RunModel(smaller.job, plan).history;
  Verdict verdict = VerdictOf(history);
  const auto was_culprit = [&](Rank rank) {
    return std::ranges::binary_search(failure_.culprits, smaller.origins[rank]);
  };
  // With no site, the calls that ranks wait in are what tells one failure from another.
  const auto waited_there = [&](const Progress& row) {
    return !failure_.site.empty() || row.site.empty() || waits_.contains(row.site);
  };
  const bool is_alike = verdict.outcome == failure_.outcome && verdict.cause == failure_.cause &&
                        verdict.site == failure_.site && verdict.AllFaultsFired() &&
                        verdict.culprits.empty() == failure_.culprits.empty() &&
                        verdict.lacks_majority <= failure_.lacks_majority &&
                        std::ranges::all_of(verdict.culprits, was_culprit) &&
                        std::ranges::all_of(verdict.progress, waited_there) &&
                        HasSameCycle(smaller, history, verdict) &&
                        HoldsOthersUp(verdict) >= HoldsOthersUp(failure_) &&
                        (!needs_faults_ || Passes(smaller.job));
  return is_alike ? std::optional(std::move(verdict)) : std::nullopt;
}

}  // namespace ranktape
