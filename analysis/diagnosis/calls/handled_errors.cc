#include "analysis/diagnosis/calls/handled_errors.h"

#include <algorithm>
#include <map>

#include "analysis/diagnosis/calls/recovery.h"
#include "analysis/diagnosis/errors/errors.h"

namespace ranktape {
namespace {

// The indices of the member's failed actions before the slot. Programs get over the failure of a
// file all the time, so only one since the call before counts, and only if it lost data.
std::vector<size_t> ErrorsBefore(const ChannelView& view, size_t member, size_t slot) {
  const Position where = view.Where(member, slot);
  std::vector<size_t> errors = DeviceErrors(view.job().programs[where.program]);
  const Program& program = view.job().programs[where.program];
  std::erase_if(errors, [&](size_t index) {
    return index >= where.action || CarriedOn(view.job(), program, index);
  });
  const size_t since = slot == 0 ? 0 : view.Where(member, slot - 1).action;
  for (const size_t index : program.actions.Find(kFailedActs)) {
    const Action& action = program.actions.Peek(index);
    if (index >= since && index < where.action && action.IsFile() &&
        (action.act == Act::kWrite || action.act == Act::kFsync || WasInjected(program, index)))
      errors.insert(std::ranges::upper_bound(errors, index), index);
  }
  return errors;
}

// The member's first slot after an action.
size_t SlotAfter(const ChannelView& view, size_t member, size_t action) {
  size_t slot = view.Length(member);
  while (slot > 0 && view.Where(member, slot - 1).action > action) --slot;
  return slot;
}

// A rank that skips a batch runs one step ahead from then on. Its calls pair with its peers'
// earlier ones for as long as both repeat themselves, so the error may lie far back: but not
// before a call that was made only once and still paired.
bool LedHere(const ChannelView& view, size_t slot, size_t member, size_t error, const Side& peers,
             bool only_recent) {
  const Job& job = view.job();
  const Position here = view.Where(member, slot);
  if (WasSkippedOn(job.programs[here.program], error)) return true;
  // It is the peers that left, or that did something new while this rank kept to its routine.
  if (peers.call == nullptr) return false;
  const size_t peer = peers.members[0];
  const size_t first = std::min(slot, SlotAfter(view, member, error));
  // Being a step ahead does not change a call's type, root or reduction.
  if (slot < view.Length(member) && view.CallOf(member, slot).site != 0 &&
      HaveOneOrigin(view.CallOf(member, slot), *peers.call) &&
      view.CallOf(member, slot).operation == peers.call->operation &&
      view.CallOf(member, slot).count() == peers.call->count() &&
      !Agree(view.CallOf(member, slot), *peers.call) &&
      view.CallOf(member, slot).outer == peers.call->outer)
    return false;
  // Unless the error came just before: a file's, a fault's, or one in the line that they are in.
  const Program& program = job.programs[here.program];
  const Action& failed = program.actions.Peek(error);
  if (first == slot && (failed.IsFile() || WasInjected(program, error) ||
                        (failed.site != 0 && failed.site == peers.call->site)))
    return true;
  const bool has_routine = CountsBefore(job, {here.program, error}).steps > 0;
  if (has_routine && slot < view.Length(member) && view.IsRoutine(member, slot) &&
      !view.IsRoutine(peer, slot))
    return false;
  if (IsRecent(job, error, here)) return true;
  if (only_recent) return false;
  if (first == slot) return true;
  // Sizes may change from step to step.
  const auto kind = [&](size_t at) {
    const Action& call = view.CallOf(peer, at);
    return std::tuple(call.operation, call.outer, call.site, call.site == 0 ? call.count() : 0);
  };
  std::map<decltype(kind(0)), int> uses;
  for (size_t at = 0; at < view.Length(peer); ++at) ++uses[kind(at)];
  for (size_t at = first; at <= slot && at < view.Length(peer); ++at) {
    if (uses[kind(at)] == 1) return false;
  }
  return true;
}

bool IsTensorOrBlock(const Action& action) {
  return action.act == Act::kAlloc && !action.Has(kSegment);
}

// The first allocation from `index` on, unless a call or a step comes before it.
const Action* NextAllocation(const Actions& actions, size_t index) {
  for (; index < actions.size(); ++index) {
    const Action& action = actions.Peek(index);
    if (IsTensorOrBlock(action)) return &action;
    if (action.act == Act::kCall || action.act == Act::kStep) break;
  }
  return nullptr;
}

// The errors after which the program went back to the top of its loop, and so to another batch. A
// retry goes back only to what failed, and ranks that agree to skip make a call first.
std::vector<size_t> Restarts(const Program& program) {
  std::vector<size_t> errors = DeviceErrors(program);
  if (errors.empty()) return errors;
  const std::vector<size_t> steps = program.actions.Find(AnyOf(Act::kStep));
  const Action* top = steps.empty() ? nullptr : NextAllocation(program.actions, steps[0] + 1);
  std::erase_if(errors, [&](size_t error) {
    const Action* next = NextAllocation(program.actions, error + 1);
    return top == nullptr || next == nullptr || next->site != top->site ||
           next->stack != top->stack || program.actions.Peek(error).site == top->site;
  });
  return errors;
}

}  // namespace

std::optional<Finding> FindHandledError(const ChannelView& view, const Partition& partition,
                                        bool only_recent) {
  std::vector<std::pair<size_t, size_t>> bounds;  // Each side's fewest and most errors.
  for (const Side& side : partition.sides) {
    auto& [fewest, most] = bounds.emplace_back(SIZE_MAX, 0);
    for (const size_t member : side.members) {
      const size_t count = ErrorsBefore(view, member, partition.slot).size();
      fewest = std::min(fewest, count);
      most = std::max(most, count);
    }
  }
  const size_t clean =
      std::ranges::min_element(bounds, {}, &std::pair<size_t, size_t>::second) - bounds.begin();
  std::optional<Finding> finding;
  std::vector<Rank> culprits;
  for (size_t i = 0; i < partition.sides.size(); ++i) {
    if (bounds[i].first <= bounds[clean].second) continue;
    const Side& side = partition.sides[i];
    const size_t error = ErrorsBefore(view, side.members[0], partition.slot).back();
    if (!LedHere(view, partition.slot, side.members[0], error, partition.sides[clean], only_recent))
      continue;
    if (!finding)
      finding = BlameError(view.job(), {static_cast<size_t>(side.ranks[0]), error}, true,
                           Basis::kInferred);
    culprits.insert(culprits.end(), side.ranks.begin(), side.ranks.end());
  }
  if (!finding) return std::nullopt;
  if (finding->cause != Cause::kFileRace) finding->culprits = culprits;
  finding->chain.emplace_back(fact::FellOutOfStep{culprits, partition.sides[clean].ranks});
  return finding;
}

std::optional<Finding> FindErrorInStep(const Job& job, Position where) {
  const Program& program = job.programs[where.program];
  for (const size_t error : DeviceErrors(program)) {
    if (error < where.action && !CarriedOn(job, program, error) &&
        CountsBefore(job, {where.program, error}).steps == CountsBefore(job, where).steps)
      return BlameError(job, {where.program, error}, true, Basis::kInferred);
  }
  return std::nullopt;
}

std::optional<Finding> FindSkipsThatCancel(const ChannelView& view) {
  const std::vector<Rank>& members = view.channel().members;
  std::map<std::vector<size_t>, Position> patterns;  // By the slots of its skips: a first error.
  for (size_t member = 0; member < members.size(); ++member) {
    if (members[member] == kNoRank) return std::nullopt;
    std::vector<size_t> skips = Restarts(view.job().programs[members[member]]);
    if (skips.empty() || (member > 0 && skips.size() != patterns.begin()->first.size()))
      return std::nullopt;
    const Position first{static_cast<size_t>(members[member]), skips[0]};
    for (size_t& skip : skips) skip = SlotAfter(view, member, skip);
    patterns.try_emplace(skips, first);
  }
  if (patterns.size() < 2) return std::nullopt;
  Finding finding = BlameError(view.job(), patterns.begin()->second, true, Basis::kInferred);
  finding.outcome = Outcome::kCorruption;
  finding.culprits = members;
  finding.chain.emplace_back(fact::SkippedDifferentBatches{members});
  finding.chain.emplace_back(fact::BatchesMixed{});
  return finding;
}

}  // namespace ranktape
