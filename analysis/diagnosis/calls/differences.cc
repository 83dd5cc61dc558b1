#include "analysis/diagnosis/calls/differences.h"

#include <algorithm>
#include <optional>

#include "analysis/diagnosis/calls/arrivals.h"
#include "analysis/diagnosis/calls/branches.h"
#include "analysis/diagnosis/calls/forks.h"

namespace ranktape {
namespace {

bool AllocatedOn(const Job& job, Position end, uint64_t step, TextId site) {
  return std::ranges::any_of(LinesOfStep(job, end, step), [&](const Action* line) {
    return line->site == site && line->act == Act::kAlloc;
  });
}

// Whether the party's call is a rare one, under a condition on the rank.
bool IsChosenByRank(const Job& job, const Party& party) {
  if (party.call == nullptr || party.call->act != Act::kCall) return false;
  const Arrival arrival(job, party.places[0]);
  return (arrival.Guards() & kByRank) != 0 && !arrival.IsRoutine();
}

}  // namespace

const Party* Difference::Culprit() const {
  if (has_majority_) return &odd_;
  if (most_.call == nullptr || odd_.call == nullptr || odd_.call->act != Act::kCall) return nullptr;
  const Arrival most(job_, most_.places[0]);
  const Arrival odd(job_, odd_.places[0]);
  if (odd.BreaksRoutine() && most.KeepsRoutine()) return &odd_;
  return most.BreaksRoutine() && odd.KeepsRoutine() ? &most_ : nullptr;
}

Finding Difference::Start(Cause cause, const Party* culprit, const Action* call) const {
  const Party& shown = culprit != nullptr ? *culprit : odd_;
  Finding finding = FindingAt(job_, (shown.call != nullptr ? shown : OtherThan(shown)).places[0],
                              cause, Basis::kInferred);
  finding.where = shown.places[0];
  finding.culprits = culprit != nullptr ? culprit->ranks : std::vector<Rank>{};
  finding.lacks_majority = culprit != nullptr && !has_majority_;
  if (call == nullptr) return finding;
  finding.site = call->site;
  finding.stack = call->stack;
  return finding;
}

Finding Difference::Mismatch() const {
  Finding finding = Start(Cause::kMismatch, Culprit(), nullptr);
  finding.basis = Basis::kObserved;
  finding.chain = {fact::CallsDiffer{(odd_.call != nullptr ? odd_ : most_).call->group}};
  return finding;
}

Finding Difference::MadeByOneSide(const Party& maker, const Party* culprit, const Action* call,
                                  size_t count) const {
  if (culprit == nullptr && IsChosenByRank(job_, maker)) culprit = &maker;
  if (culprit == &maker) {
    Finding finding = Start(Cause::kExtraCall, culprit, call);
    finding.chain = {fact::CallsAdded{maker.ranks, call, count}};
    return finding;
  }
  // With no culprit, either side may be wrong. But a call that is part of the loop was left out.
  const bool is_missing =
      culprit != nullptr || Arrival(job_, maker.places[0]).CallsSinceLast() != SIZE_MAX;
  Finding finding = Start(is_missing ? Cause::kMissingCall : Cause::kMismatch, culprit, call);
  if (culprit != nullptr) {
    finding.chain = {fact::CallsLeftOut{culprit->ranks, call, count}};
  } else {
    finding.chain = {fact::CallsMadeBySome{maker.ranks, call, count}};
  }
  return finding;
}

// Every loop ends some time, so with no majority neither side has broken a routine.
Finding Difference::LeftLoop(const Party& leaver) const {
  const Party& stayer = OtherThan(leaver);
  const bool stayed_too_long = has_majority_ && &stayer == &odd_;
  Finding finding = Start(stayed_too_long ? Cause::kExtraCall : Cause::kMissingCall,
                          has_majority_ ? &odd_ : nullptr, stayer.call);
  if (stayed_too_long) {
    finding.chain = {fact::CallNeverMatched{stayer.ranks, stayer.call}};
  } else {
    finding.chain = {fact::LeftLoopEarly{leaver.ranks, stayer.call}};
  }
  return finding;
}

Finding Difference::Explain(const Edit& edit) const {
  const Party* culprit = Culprit();
  if (edit.kind == Edit::kSwapped) {
    Finding finding = Start(Cause::kMismatch, culprit, nullptr);
    if (culprit == &most_) {
      finding.chain = {fact::CallMadeEarly{most_.ranks, most_.call, odd_.ranks}};
    } else {
      finding.chain = {fact::CallMadeEarly{odd_.ranks, edit.call, most_.ranks}};
    }
    return finding;
  }
  Finding finding =
      MadeByOneSide(edit.kind == Edit::kMissing ? most_ : odd_, culprit, edit.call, edit.calls);
  if (finding.cause != Cause::kMismatch && finding.where.program == odd_.places[0].program)
    finding.where.action = std::min(finding.where.action, edit.action);
  return finding;
}

Finding Difference::ExplainWithoutEdit() const {
  for (const Party* maker : {&most_, &odd_}) {
    if (OtherThan(*maker).call == nullptr && IsChosenByRank(job_, *maker))
      return MadeByOneSide(*maker, Culprit(), maker->call, 1);
  }
  if (has_majority_ && most_.call == nullptr) return LeftLoop(most_);
  if (most_.call == nullptr || odd_.call == nullptr || odd_.call->act != Act::kCall ||
      (IsPointToPoint(odd_.call->operation) && IsPointToPoint(most_.call->operation)))
    return Mismatch();
  const Fork fork = JudgeFork(job_, odd_.places[0], most_.places[0]);
  const Party& party = fork.is_first ? odd_ : most_;
  if (fork.kind == Fork::kUnclear) return Mismatch();
  if (fork.kind == Fork::kLeftLoop) return LeftLoop(party);
  const Party* culprit = Culprit();
  if (culprit == nullptr && fork.is_its_own_doing) culprit = &party;
  return MadeByOneSide(party, culprit, party.call, 1);
}

// A rank that skips a batch runs a step ahead, and so comes early to whatever is not in every step.
bool Difference::TraceToSkippedBatch(const Party& ahead, Finding& finding) const {
  const Party& behind = OtherThan(ahead);
  if (behind.call == nullptr) return false;
  std::optional<Restart> restart;
  for (const Position place : ahead.places) {
    const auto own = FindRestart(job_, static_cast<Rank>(place.program), behind.ranks[0]);
    if (!own) return false;
    if (!restart || own->step < restart->step) restart = own;
  }
  if (!restart) return false;
  finding.cause = Cause::kMissingCall;
  finding.basis = Basis::kInferred;
  finding.culprits = ahead.ranks;
  finding.lacks_majority = !has_majority_ || &ahead == &most_;
  finding.where = restart->where;
  finding.site = restart->left_out->site;
  finding.stack = restart->left_out->stack;
  finding.chain = {fact::SkippedBatch{{static_cast<Rank>(restart->where.program)},
                                      restart->step,
                                      restart->last_site,
                                      restart->skipped_site},
                   fact::CallsLeftOut{ahead.ranks, restart->left_out},
                   fact::FellOutOfStep{ahead.ranks, behind.ranks}};
  return true;
}

void Difference::NameBranch(Finding& finding) const {
  if (FamilyOf(finding.cause) == CauseFamily::kOther || finding.StartsWith<fact::ThreadsRaced>())
    return;
  const auto* left_loop = finding.StartsWith<fact::LeftLoopEarly>();
  const std::vector<Rank> blamed = left_loop != nullptr ? left_loop->ranks : finding.culprits;
  if (blamed.empty()) return;
  const Party& odd = std::ranges::count(most_.ranks, blamed[0]) > 0 ? most_ : odd_;
  const Party& most = OtherThan(odd);
  const bool is_ahead = left_loop != nullptr || finding.cause == Cause::kEarlyExit;
  const bool is_early = finding.StartsWith<fact::CallsAdded>() != nullptr;
  if ((is_ahead || is_early) && TraceToSkippedBatch(odd, finding)) return;
  // The majority may be the ones that skipped.
  if (finding.StartsWith<fact::CallNeverMatched>()) {
    TraceToSkippedBatch(most, finding);
    return;
  }
  if (is_ahead) return;

  const std::optional<Branch> branch = FindBranch(job_, odd.places[0], most.places);
  if (!branch || branch->line->site == finding.site ||
      (finding.cause == Cause::kMismatch && !branch->is_routine))
    return;
  const fact::TookOtherBranch turn{odd.ranks, most.ranks, branch->line->site, branch->odd_ran_it,
                                   branch->is_routine};
  const Position without_call = (finding.cause == Cause::kMissingCall ? odd : most).places[0];
  const bool both_ran_line =
      finding.cause != Cause::kMismatch &&
      (AllocatedOn(job_, without_call, branch->step, finding.site) ||
       (odd.call != nullptr && most.call != nullptr && odd.call->site == most.call->site &&
        odd.call->Shown() != most.call->Shown()));
  finding.chain.insert(finding.chain.begin() + (both_ran_line ? 0 : 1), turn);
  if (!both_ran_line) return;
  finding.site = branch->line->site;
  finding.stack = branch->line->stack;
  // The finding's step is that of the branch.
  while (CountsBefore(job_, finding.where).steps > branch->step) --finding.where.action;
}

}  // namespace ranktape
