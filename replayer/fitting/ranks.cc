// Takes ranks out of a job. They stay as programs that do nothing, in no group that is used.

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "base/words.h"
#include "replayer/fitting/fitting.h"

namespace ranktape {
namespace {

// `world` always has every rank.
constexpr char kRestOfWorld[] = "rest-of-world";

struct SmallerGroup {
  int id;
  std::vector<int> places;  // By former member: its new one, or -1.
};

std::vector<SmallerGroup> ShrinkGroups(Job& job, const std::vector<bool>& absent) {
  std::vector<SmallerGroup> smaller;
  const int count = static_cast<int>(job.groups.size());
  for (int id = 0; id < count; ++id) {
    Group kept{job.groups[id].name, {}, job.groups[id].is_gloo};
    SmallerGroup& own = smaller.emplace_back(SmallerGroup{id});
    for (const Rank rank : job.groups[id].members) {
      const bool stays = rank != kNoRank && !absent[rank];
      own.places.push_back(stays ? kept.size() : -1);
      if (stays) kept.members.push_back(rank);
    }
    if (kept.members.empty() || kept.size() == job.groups[id].size()) continue;
    if (id == 0) {
      own.id = count;
      kept.name = kRestOfWorld;
      job.groups.emplace_back();
    }
    job.groups[own.id] = std::move(kept);
  }
  return smaller;
}

void Regroup(Actions& actions, const std::vector<SmallerGroup>& smaller,
             const std::vector<bool>& absent) {
  const Actions whole = std::exchange(actions, actions.Empty());
  bool in_batch = false;
  uint64_t dropped = 0;
  for (Action action : whole) {
    bool stays = true;
    if (action.device != kNoRank && absent[action.device]) {
      stays = action.act == Act::kInit;
      action.device = kNoRank;
    }
    if (action.HasGroup()) {
      const SmallerGroup& group = smaller[action.group];
      const int peer = group.places[Index(action.peer)];
      stays = peer >= 0 || !IsPointToPoint(action.operation);
      dropped += !stays && action.CountsAsCall() ? 1 : 0;
      action.group = group.id;
      if (Info(action.operation).peer != Peer::kNone) action.peer = Member{std::max(peer, 0)};
    }
    if (action.act == Act::kBatchBegin || action.act == Act::kBatchEnd)
      in_batch = action.act == Act::kBatchBegin;
    if (action.act == Act::kBatchEnd && actions.back().act == Act::kBatchBegin) {
      actions.Truncate(actions.size() - 1);
    } else if (stays) {
      actions.push_back(action);
    }
    if (in_batch || dropped == 0) continue;
    actions.push_back(Action{.act = Act::kOmittedCalls,
                             .thread = action.thread,
                             .start = action.start,
                             .end = action.start}
                          .set_omitted(std::exchange(dropped, 0)));
  }
}

}  // namespace

absl::Status KeepOnlyRanks(Fitted& fitted) {
  Job& job = fitted.job;
  const std::vector<bool>& absent = fitted.absent;
  const std::vector<SmallerGroup> smaller = ShrinkGroups(job, absent);
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (absent[rank]) job.programs[rank] = {.actions = Actions(job.table)};
    Regroup(job.programs[rank].actions, smaller, absent);
  }
  std::erase_if(job.programs, [&](const Program& program) {
    return program.owner != kNoRank && absent[program.owner];
  });
  for (PlannedFault& planned : fitted.plan) {
    Fault& fault = planned.fault;
    bool has_rank = fault.range_count == 0;
    for (Rank rank = 0; rank < job.ranks; ++rank)
      has_rank = has_rank || (fault.Names(rank) && !absent[rank]);
    if (!has_rank)
      return BadInput("--ranks keeps none of the ranks of the fault " + Quote(planned.text));
    if (smaller[0].id != 0 && std::strcmp(fault.group, "world") == 0)
      std::snprintf(fault.group, sizeof fault.group, "%s", kRestOfWorld);
  }
  return absl::OkStatus();
}

}  // namespace ranktape
