#include "analysis/diagnosis/calls/differences.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "analysis/diagnosis/calls/branches.h"
#include "analysis/diagnosis/calls/forks.h"

namespace ranktape {
namespace {

// So many of the usual ranks have their lines compared.
constexpr size_t kPeersCompared = 3;

// A rank that skips a batch runs a step ahead, and so leaves its loop early.
void TraceToSkippedBatch(const ChannelView& view, const Side& ahead, const Side& behind,
                         Finding& finding) {
  if (behind.call == nullptr || ahead.ranks.size() > behind.ranks.size()) return;
  const std::optional<Restart> restart = FindRestart(view.job(), ahead.ranks[0], behind.ranks[0]);
  if (!restart) return;
  finding.cause = Cause::kMissingCall;
  finding.basis = Basis::kInferred;
  finding.culprits = ahead.ranks;
  finding.lacks_majority = ahead.ranks.size() == behind.ranks.size();
  finding.where = restart->where;
  finding.site = behind.call->site;
  finding.stack = behind.call->stack;
  finding.chain = {
      fact::SkippedBatch{ahead.ranks, restart->step, restart->last_site, restart->skipped_site},
      fact::CallsLeftOut{ahead.ranks, behind.call}, fact::FellOutOfStep{ahead.ranks, behind.ranks}};
}

bool AllocatedOn(const Job& job, Position end, uint64_t step, TextId site) {
  return std::ranges::any_of(LinesOfStep(job, end, step), [&](const Action* line) {
    return line->site == site && line->act == Act::kAlloc;
  });
}

}  // namespace

// A side keeps to its routine if it has made the same two calls in a row before.
const Side* Difference::BreakerOfRoutine() const {
  if (slot_ == 0 || most_.call == nullptr || odd_.call == nullptr) return nullptr;
  const auto breaks = [&](const Side& side) -> std::optional<bool> {
    const size_t member = side.members[0];
    bool is_known = false;
    for (size_t at = 1; at < slot_; ++at) {
      if (!IsSameCall(view_.CallOf(member, at - 1), view_.CallOf(member, slot_ - 1))) continue;
      const Action& next = view_.CallOf(member, at);
      is_known = is_known || IsSameCall(next, *side.call);
      // Where a line's sizes vary, one that was seen before is chance.
      if (most_.call->site == odd_.call->site && next.site == side.call->site &&
          !IsSameCall(next, *most_.call) && !IsSameCall(next, *odd_.call))
        return std::nullopt;
    }
    return !is_known;
  };
  const std::optional<bool> most_breaks = breaks(most_);
  const std::optional<bool> odd_breaks = breaks(odd_);
  if (!most_breaks || !odd_breaks || most_breaks == odd_breaks) return nullptr;
  return *odd_breaks ? &odd_ : &most_;
}

Finding Difference::Start(Cause cause, const Side* culprit, const Action* call) const {
  const Side& shown = culprit != nullptr ? *culprit : odd_;
  Finding finding = FindingAt(view_.job(), Where(shown.call != nullptr ? shown : OtherThan(shown)),
                              cause, Basis::kInferred);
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
  finding.chain = {fact::CallsDiffer{view_.channel().group}};
  return finding;
}

Finding Difference::MadeByOneSide(const Side& maker, const Side* culprit, const Action* call,
                                  size_t count) const {
  if (culprit == &maker) {
    Finding finding = Start(Cause::kExtraCall, culprit, call);
    finding.chain = {fact::CallsAdded{maker.ranks, call, count}};
    return finding;
  }
  // With no culprit, either side may be wrong. But a call that is part of the loop was left out.
  const bool is_missing = culprit != nullptr || view_.IsRoutine(maker.members[0], slot_);
  Finding finding = is_missing ? Start(Cause::kMissingCall, culprit, call)
                               : Start(Cause::kMismatch, nullptr, nullptr);
  if (culprit != nullptr) {
    finding.chain = {fact::CallsLeftOut{culprit->ranks, call, count}};
  } else {
    finding.chain = {fact::CallsMadeBySome{maker.ranks, call, count}};
  }
  return finding;
}

// Every loop ends some time, so with no majority neither side has broken a routine.
Finding Difference::LeftLoop(const Side& leaver) const {
  const Side& stayer = OtherThan(leaver);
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
  if (edit.kind == Edit::kSwapped) {
    Finding finding = Start(Cause::kMismatch, Culprit(), nullptr);
    if (Culprit() == &most_) {
      finding.chain = {fact::CallMadeEarly{most_.ranks, most_.call, odd_.ranks}};
    } else {
      finding.chain = {fact::CallMadeEarly{odd_.ranks, edit.call, most_.ranks}};
    }
    return finding;
  }
  const Side* culprit = Culprit();
  Finding finding =
      MadeByOneSide(edit.kind == Edit::kMissing ? most_ : odd_, culprit, edit.call, edit.calls);
  if (finding.cause != Cause::kMismatch && culprit != &most_)
    finding.where.action = std::min(finding.where.action, edit.action);
  return finding;
}

Finding Difference::ExplainWithoutEdit() const {
  if (has_majority_ && most_.call == nullptr) return LeftLoop(most_);
  if (most_.call == nullptr || odd_.call == nullptr ||
      view_.channel().purpose != Devices::Purpose::kCollectives)
    return Mismatch();
  const Fork fork = JudgeFork(view_.job(), Where(odd_), Where(most_));
  const Side& side = fork.is_first ? odd_ : most_;
  if (fork.kind == Fork::kUnclear) return Mismatch();
  if (fork.kind == Fork::kLeftLoop) return LeftLoop(side);
  const Side* culprit = Culprit();
  if (culprit == nullptr && fork.is_its_own_doing) culprit = &side;
  return MadeByOneSide(side, culprit, side.call, 1);
}

void NameBranch(const ChannelView& view, const Partition& partition, Finding& finding) {
  if (partition.sides.size() < 2 || FamilyOf(finding.cause) == CauseFamily::kOther ||
      finding.StartsWith<fact::ThreadsRaced>())
    return;
  const auto* left_loop = finding.StartsWith<fact::LeftLoopEarly>();
  const std::vector<Rank> blamed = left_loop != nullptr ? left_loop->ranks : finding.culprits;
  const auto odd = std::ranges::find_if(partition.sides, [&](const Side& side) {
    return !blamed.empty() && std::ranges::count(side.ranks, blamed[0]) > 0;
  });
  if (odd == partition.sides.end()) return;
  const Side& most = &*odd != &partition.Largest() ? partition.Largest() : partition.sides[1];
  if (&most == &*odd) return;
  const bool is_ahead = left_loop != nullptr || finding.cause == Cause::kEarlyExit;
  if (is_ahead) TraceToSkippedBatch(view, *odd, most, finding);
  if (is_ahead || finding.StartsWith<fact::CallNeverMatched>() ||
      view.channel().purpose != Devices::Purpose::kCollectives)
    return;

  const Job& job = view.job();
  const Position own = view.Where(odd->members[0], partition.slot);
  std::vector<Position> peers;
  for (size_t i = 0; i < std::min(most.members.size(), kPeersCompared); ++i)
    peers.push_back(view.Where(most.members[i], partition.slot));
  const std::optional<Branch> branch = FindBranch(job, own, peers);
  if (!branch || branch->line->site == finding.site ||
      (finding.cause == Cause::kMismatch && !branch->is_routine))
    return;
  const fact::TookOtherBranch turn{odd->ranks, most.ranks, branch->line->site, branch->odd_ran_it,
                                   branch->is_routine};
  const Position without_call = finding.cause == Cause::kMissingCall ? own : peers[0];
  const bool both_ran_line =
      finding.cause != Cause::kMismatch &&
      (AllocatedOn(job, without_call, branch->step, finding.site) ||
       (odd->call != nullptr && most.call != nullptr && odd->call->site == most.call->site &&
        odd->call->Shown() != most.call->Shown()));
  finding.chain.insert(finding.chain.begin() + (both_ran_line ? 0 : 1), turn);
  if (!both_ran_line) return;
  finding.site = branch->line->site;
  finding.stack = branch->line->stack;
  // The finding's step is that of the branch.
  while (CountsBefore(job, finding.where).steps > branch->step) --finding.where.action;
}

}  // namespace ranktape
