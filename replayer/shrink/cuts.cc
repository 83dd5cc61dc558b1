#include "replayer/shrink/cuts.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace ranktape {
namespace {

// Drops what is left dangling: a free, a use of a file that is not open, and an empty batch.
class Tidier {
 public:
  explicit Tidier(Actions& actions) : actions_(actions) {}

  // Returns whether it was added.
  bool Add(const Action& action) {
    if (action.act == Act::kAlloc && !action.Failed()) ++live_[action.allocation()];
    if (action.act == Act::kFree && live_[action.allocation()] == 0) return false;
    if (action.act == Act::kFree) --live_[action.allocation()];
    if (action.act == Act::kOpen) open_.insert(action.handle());
    if (action.UsesOpenFile() && !open_.contains(action.handle())) return false;
    if (action.act == Act::kBatchEnd && actions_.back().act == Act::kBatchBegin) {
      actions_.Truncate(actions_.size() - 1);
      return false;
    }
    actions_.push_back(action);
    return true;
  }

 private:
  Actions& actions_;
  std::map<TextId, int> live_;
  std::set<uint32_t> open_;
};

void Count(const Action& action, Counts& counts) {
  counts.steps += action.act == Act::kStep           ? 1
                  : action.act == Act::kOmittedSteps ? action.omitted()
                                                     : 0;
  counts.calls += action.CountsAsCall()              ? 1
                  : action.act == Act::kOmittedCalls ? action.omitted()
                                                     : 0;
}

// Rebuilds each program from the actions that `change` keeps. A fault's position is counted on its
// first rank.
void Rebuild(Case& result, const std::function<bool(size_t, size_t, Action&)>& change) {
  const std::vector<Fault> before = result.faults;
  for (size_t p = 0; p < result.job.programs.size(); ++p) {
    Actions& actions = result.job.programs[p].actions;
    const Actions whole = std::exchange(actions, actions.Empty());
    Tidier tidier(actions);
    Counts seen;
    Counts kept;
    for (size_t i = 0; i < whole.size(); ++i) {
      Action action = whole.Peek(i);
      const Counts previous = seen;
      Count(action, seen);
      if (change(p, i, action) && tidier.Add(action)) Count(action, kept);
      for (size_t f = 0; f < before.size(); ++f) {
        const Fault& fault = before[f];
        if (p != static_cast<size_t>(fault.ranges[0][0])) continue;
        if (previous.steps < fault.step) result.faults[f].step = std::min(kept.steps, fault.step);
        if (previous.calls < fault.call) result.faults[f].call = std::min(kept.calls, fault.call);
      }
    }
  }
}

// A group that nobody uses needs no declaration, and no init.
void DropUnusedGroups(Case& result) {
  Job& job = result.job;
  std::vector<bool> used(job.groups.size());
  for (const Program& program : job.programs) {
    for (size_t i = 0; i < program.actions.size(); ++i) {
      const Action& action = program.actions.Peek(i);
      if (action.HasGroup()) used[action.group] = true;
    }
  }
  used[0] = true;
  if (std::ranges::find(used, false) == used.end()) return;
  std::vector<int> ids;
  for (Group& group : std::exchange(job.groups, {})) {
    ids.push_back(static_cast<int>(job.groups.size()));
    if (used[ids.size() - 1]) job.groups.push_back(std::move(group));
  }
  Rebuild(result, [&](size_t, size_t, Action& action) {
    action.group = action.HasGroup() ? ids[action.group] : 0;
    return true;
  });
}

// `places` has each old member's new place, or -1.
std::optional<Member> NewPeer(const std::vector<int>& places, int own, int peer, Orphans orphans) {
  const int size = static_cast<int>(places.size());
  const bool goes_up =
      orphans == Orphans::kWrapped ? (peer - own + size) % size <= size / 2 : peer > own;
  while (places[peer] < 0) {
    peer += goes_up ? 1 : -1;
    if (orphans == Orphans::kWrapped) peer = (peer + size) % size;
    if (orphans == Orphans::kDropped || peer < 0 || peer == size || peer == own)
      return std::nullopt;
  }
  return Member{places[peer]};
}

// Returns whether the fault still has a rank.
bool Renumber(Fault& fault, const std::vector<Rank>& numbers) {
  if (fault.range_count == 0) return true;
  const Fault before = fault;
  fault.range_count = 0;
  for (Rank rank = 0; rank < std::ssize(numbers); ++rank) {
    if (numbers[rank] == kNoRank || !before.Names(rank)) continue;
    if (fault.range_count == 0 || fault.ranges[fault.range_count - 1][1] + 1 != numbers[rank])
      fault.ranges[fault.range_count++][0] = numbers[rank];
    fault.ranges[fault.range_count - 1][1] = numbers[rank];
  }
  return fault.range_count > 0;
}

}  // namespace

Case KeepRanks(const Case& whole, const std::vector<bool>& kept, Orphans orphans) {
  Case result{whole.job};
  Job& job = result.job;
  job.programs.clear();
  std::vector<Rank> numbers(whole.job.ranks, kNoRank);
  std::vector<Rank> former;
  for (Rank rank = 0; rank < whole.job.ranks; ++rank) {
    if (!kept[rank]) continue;
    numbers[rank] = static_cast<Rank>(former.size());
    former.push_back(rank);
    result.origins.push_back(whole.origins[rank]);
    job.programs.push_back(whole.job.programs[rank]);
  }
  job.ranks = static_cast<int>(former.size());
  for (size_t p = whole.job.ranks; p < whole.job.programs.size(); ++p) {
    const Rank owner = whole.job.programs[p].owner;
    if (owner != kNoRank && !kept[owner]) continue;
    job.programs.push_back(whole.job.programs[p]);
    if (owner != kNoRank) job.programs.back().owner = numbers[owner];
  }
  for (Fault fault : whole.faults) {
    if (Renumber(fault, numbers)) result.faults.push_back(fault);
  }

  std::vector<std::vector<int>> places;
  for (Group& group : job.groups) {
    std::vector<int>& own = places.emplace_back();
    for (const Rank rank : std::exchange(group.members, {})) {
      const bool stays = rank != kNoRank && kept[rank];
      own.push_back(stays ? group.size() : -1);
      if (stays) group.members.push_back(numbers[rank]);
    }
  }
  Rebuild(result, [&](size_t p, size_t, Action& action) {
    if (action.device != kNoRank) action.device = numbers[action.device];
    if (action.act != Act::kCall || Info(action.operation).peer == Peer::kNone) return true;
    const std::vector<int>& own = places[action.group];
    if (!IsPointToPoint(action.operation)) {
      action.peer = Member{std::max(own[Index(action.peer)], 0)};
      return true;
    }
    const int member = Index(whole.job.groups[action.group].MemberOf(former[p]));
    const std::optional<Member> peer = NewPeer(own, member, Index(action.peer), orphans);
    action.peer = peer.value_or(Member{});
    return peer.has_value();
  });
  DropUnusedGroups(result);
  return result;
}

Case KeepActions(const Case& whole, const std::function<bool(size_t, size_t)>& keep) {
  Case result = whole;
  Rebuild(result, [&](size_t program, size_t index, Action& action) {
    return action.act == Act::kBatchBegin || action.act == Act::kBatchEnd || keep(program, index);
  });
  DropUnusedGroups(result);
  return result;
}

}  // namespace ranktape
