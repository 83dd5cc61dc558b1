#include "analysis/diagnosis/calls/changed_calls.h"

#include <algorithm>
#include <numeric>

namespace ranktape {
namespace {

struct CauseOfFault {
  FaultKind kind;
  Cause cause;
};
constexpr CauseOfFault kChanges[] = {
    {FaultKind::kSkipCall, Cause::kMissingCall},
    {FaultKind::kExtraCall, Cause::kExtraCall},
    {FaultKind::kSwapCalls, Cause::kMismatch},
    {FaultKind::kChangeCall, Cause::kMismatch},
};

// The first change on these ranks, up to a step. All ranks that have one are its culprits.
std::optional<Finding> FirstChange(const Job& job, const std::vector<Rank>& ranks, uint64_t step) {
  std::optional<Finding> first;
  uint64_t first_step = UINT64_MAX;
  std::vector<Rank> culprits;
  for (const Rank rank : ranks) {
    if (rank == kNoRank) continue;
    const Actions& actions = job.programs[rank].actions;
    for (const size_t index : actions.Find(AnyOf(Act::kFault))) {
      const Action& fault = actions.Peek(index);
      const auto* change = std::ranges::find(kChanges, fault.fault_kind(), &CauseOfFault::kind);
      if (change == std::end(kChanges)) continue;
      const uint64_t own_step = actions.CountsBefore(index).steps;
      if (own_step <= step) culprits.push_back(rank);
      if (own_step <= step && own_step < first_step) {
        first_step = own_step;
        first = FindingAt(job, {static_cast<size_t>(rank), index}, change->cause, Basis::kObserved);
        first->chain = {fact::FaultChangedCall{rank, change->kind, fault.site}};
      }
      break;
    }
  }
  if (first) first->culprits = culprits;
  return first;
}

std::vector<Rank> AllRanks(const Job& job) {
  std::vector<Rank> ranks(job.ranks);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

}  // namespace

std::optional<Finding> FindChangedCall(const Job& job) {
  std::optional<Finding> finding = FirstChange(job, AllRanks(job), UINT64_MAX);
  if (!finding) return std::nullopt;
  finding->outcome = Outcome::kCorruption;
  finding->chain.emplace_back(fact::CallsStillPaired{});
  return finding;
}

Finding WithChangedCall(const Job& job, Finding symptom) {
  const bool is_about_calls = FamilyOf(symptom.cause) == CauseFamily::kDifferentCalls ||
                              FamilyOf(symptom.cause) == CauseFamily::kUnmetCalls;
  // Threads that race are the deeper reason why their calls can be swapped.
  if (!is_about_calls || symptom.StartsWith<fact::ThreadsRaced>()) return symptom;
  // The ranks' counts may differ by the step that one of them is in.
  std::optional<Finding> change = symptom.group < 0
                                      ? FirstChange(job, AllRanks(job), UINT64_MAX)
                                      : FirstChange(job, job.groups[symptom.group].members,
                                                    CountsBefore(job, symptom.where).steps + 1);
  if (!change) return symptom;
  // Calls of different groups agree in either order.
  if (symptom.cause == Cause::kDeadlock && change->cause == Cause::kMismatch)
    change->cause = Cause::kDeadlock;
  change->outcome = symptom.outcome;
  change->group = symptom.group;
  change->victims = symptom.victims;
  if (symptom.chain.size() > 1 || (symptom.group < 0 && !symptom.chain.empty()))
    change->chain.push_back(symptom.chain.back());
  return *change;
}

}  // namespace ranktape
