#include "model/wait_graph.h"

#include <algorithm>
#include <map>

namespace ranktape {

bool ProvesCompletion(const Action& action) {
  return !action.IsOpen() && action.act != Act::kAbort && !action.Failed() && !action.Has(kMay);
}

bool IsFrozen(const Program& program) {
  if (program.end.how != End::How::kBusy) return false;
  const std::vector<size_t> faults = program.actions.Find(AnyOf(Act::kFault));
  return !faults.empty() && program.actions.Peek(faults.back()).IsFault(FaultKind::kFreeze);
}

WaitGraph::WaitGraph(const Job& job, const Transport& transport, Unsure unsure)
    : job_(job), devices_(job, transport), waits_(job.ranks) {
  // The ranks are the first programs, and helpers follow them.
  RANKTAPE_CHECK(job.ranks <= std::ssize(job.programs));
  for (Rank rank = 0; rank < job.ranks; ++rank) Feed(rank);
  BlockSiblings();
  for (Rank rank = 0; rank < job.ranks && unsure == Unsure::kGoesOn; ++rank)
    waits_[rank].has_free_thread = waits_[rank].has_free_thread || IsInUnsureWait(rank);
  devices_.Settle();
  FindStuck(true);
  if (!AnyStuck()) {
    FindStuck(false);
    only_busy_ = AnyStuck();
  }
  FollowStuckRanks();
  FindCycle();
}

void WaitGraph::Feed(Rank rank) {
  const Program& program = job_.programs[rank];
  RankWait& own = waits_[rank];
  const bool has_threads =
      program.end.how == End::How::kRunning && program.actions.Any(kActsOfThreads);
  std::map<std::tuple<int, Operation, Member>, TextId> callers;
  for (size_t i = 0; i < program.actions.size(); ++i) {
    const Action& action = program.actions.Peek(i);
    if (action.MovesTensor() && !action.IsOpen()) continue;
    if (has_threads && action.act == Act::kCall) {
      const bool is_message = IsPointToPoint(action.operation);
      callers[{action.group, is_message ? action.operation : Operation::kNone,
               is_message ? action.peer : Member{}}] = action.thread;
    }
    const Frontier wait = devices_.Issue(rank, i);
    if (!action.IsOpen()) {
      if (!wait.empty() && ProvesCompletion(action)) devices_.Confirm(wait);
    } else if (!program.end.IsGone() && action.act != Act::kAlloc) {
      if (own.blocked_in && own.blocked_in->thread == action.thread) own.wait.clear();
      own.blocked_in = program.actions[i];
      own.wait.insert(own.wait.end(), wait.begin(), wait.end());
    }
  }
  for (const auto& [channel, thread] : callers)
    own.has_free_thread =
        own.has_free_thread || (own.blocked_in && thread != own.blocked_in->thread);
  if (program.end.IsGone() || IsFrozen(program)) devices_.Lose(rank);
}

bool WaitGraph::IsInUnsureWait(Rank rank) const {
  const std::optional<Action>& blocked = BlockedIn(rank);
  if (!blocked) return false;
  if (blocked->act == Act::kCall || blocked->act == Act::kBatchEnd)
    return !blocked->Has(kGloo) && !IsBlockedFor(rank, Devices::Purpose::kConnect);
  return blocked->Has(kInLaunch) ||
         (IsBlockedFor(rank, Devices::Purpose::kLeave) && !job_.transport.Always(Rule::kDestroy));
}

// A thread that drives several ranks is blocked for all of them.
void WaitGraph::BlockSiblings() {
  std::map<std::pair<ProcessId, uint32_t>, const RankWait*> blocked;
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    const RankWait& own = waits_[rank];
    if (!own.blocked_in || job_.programs[rank].process == 0) continue;
    blocked[{job_.programs[rank].process, own.blocked_in->thread}] = &own;
  }
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    RankWait& own = waits_[rank];
    const Program& program = job_.programs[rank];
    if (own.blocked_in || program.actions.empty() || program.end.how == End::How::kBusy ||
        program.end.IsGone())
      continue;
    const auto sibling = blocked.find({program.process, program.actions.back().thread});
    if (sibling == blocked.end()) continue;
    own.blocked_in = sibling->second->blocked_in;
    own.wait = sibling->second->wait;
  }
}

// Assumes the best of every rank that can still act, and of each rank that this releases. What is
// blocked even then is stuck.
void WaitGraph::FindStuck(bool busy_ranks_go_on) {
  for (Rank rank = 0; rank < job_.ranks; ++rank) waits_[rank].stuck = IsWaiting(rank);
  if (!AnyStuck()) return;
  devices_.Suppose();
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    const End& end = job_.programs[rank].end;
    if ((!waits_[rank].stuck || waits_[rank].has_free_thread) && !end.IsGone() &&
        (busy_ranks_go_on || end.how != End::How::kBusy))
      devices_.Trust(rank);
  }
  // A rank that is blocked for a sibling is released by the sibling's progress.
  std::multimap<ProcessId, Rank> stuck;
  const auto process = [&](Rank rank) {
    return job_.programs[rank].process != 0 ? job_.programs[rank].process : ~ProcessId(rank);
  };
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    if (waits_[rank].stuck) stuck.emplace(process(rank), rank);
  }
  for (std::vector<Rank> moved = devices_.Settle(); !moved.empty(); moved = devices_.Settle()) {
    for (const Rank mover : moved) {
      for (auto [it, last] = stuck.equal_range(process(mover)); it != last; ++it) {
        RankWait& own = waits_[it->second];
        if (!own.stuck || !devices_.IsDone(own.wait)) continue;
        own.stuck = false;
        devices_.Trust(it->second);
      }
    }
  }
  devices_.Forget();
}

bool WaitGraph::IsWaiting(Rank rank) const { return !devices_.IsDone(waits_[rank].wait); }

bool WaitGraph::AnyStuck() const {
  return std::any_of(waits_.begin(), waits_.end(), [](const RankWait& own) { return own.stuck; });
}

bool WaitGraph::IsAtRest() const {
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    if (job_.programs[rank].end.how == End::How::kRunning && !IsWaiting(rank)) return false;
  }
  return true;
}

std::vector<Devices::Call> WaitGraph::CallsHolding(Rank rank) const {
  absl::flat_hash_set<uint32_t> seen;
  std::vector<Devices::Call> calls;
  devices_.AddHoldups(waits_[rank].wait, seen, calls);
  devices_.AddHoldups(waits_[rank].queued, seen, calls);
  return calls;
}

std::set<WaitGraph::Slot> WaitGraph::Holdups(Rank rank) const {
  std::set<Slot> slots;
  for (const Devices::Call& call : CallsHolding(rank)) slots.insert({call.channel, call.slot});
  return slots;
}

std::optional<Devices::Call> WaitGraph::HeldUpBy(Rank rank) const {
  std::optional<Devices::Call> first;
  for (const Devices::Call& call : CallsHolding(rank)) {
    if (call.rank == rank && (!first || call.action < first->action)) first = call;
  }
  return first;
}

std::set<Rank> WaitGraph::ReachedFrom(std::vector<Rank> pending) const {
  std::set<Rank> reached(pending.begin(), pending.end());
  std::set<Slot> followed;
  while (!pending.empty()) {
    const Rank rank = pending.back();
    pending.pop_back();
    std::set<Slot> slots = Holdups(rank);
    if (const auto call = OldestUnfinished(rank)) slots.insert({call->channel, call->slot});
    for (const Slot slot : slots) {
      if (!followed.insert(slot).second) continue;
      for (const Rank missing : Missing(slot)) {
        if (missing != kNoRank && reached.insert(missing).second) pending.push_back(missing);
      }
    }
  }
  return reached;
}

std::vector<Rank> WaitGraph::Missing(Slot slot) const {
  const Devices::Channel& channel = devices_.channels()[slot.channel];
  std::vector<Rank> missing;
  for (size_t member = 0; member < channel.members.size(); ++member) {
    const std::optional<Devices::Call> call = devices_.CallAt(channel, member, slot.index);
    const Rank rank = channel.members[member];
    if (channel.purpose == Devices::Purpose::kLeave && devices_.IsOutOfTheWay(channel, rank))
      continue;
    if (!call || !call->started) missing.push_back(rank);
  }
  std::sort(missing.begin(), missing.end());
  return missing;
}

void WaitGraph::FollowStuckRanks() {
  absl::flat_hash_set<uint32_t> seen;
  std::vector<Devices::Call> pending;
  for (const RankWait& own : waits_) {
    if (own.stuck) devices_.AddHoldups(own.wait, seen, pending);
  }
  while (!pending.empty()) {
    const Slot slot{pending.back().channel, pending.back().slot};
    pending.pop_back();
    if (!behind_stuck_.insert(slot).second) continue;
    const Devices::Channel& channel = devices_.channels()[slot.channel];
    for (size_t member = 0; member < channel.members.size(); ++member) {
      const std::optional<Devices::Call> call = devices_.CallAt(channel, member, slot.index);
      if (!call) continue;
      const Mark mark{channel.ports[member], static_cast<uint32_t>(slot.index + 1)};
      devices_.AddHoldups({mark}, seen, pending);
      if (!call->started && !IsStuck(call->rank) && !job_.programs[call->rank].end.IsGone())
        waits_[call->rank].queued.push_back(mark);
    }
  }
}

// Peels off the ranks that no remaining one waits for.
void WaitGraph::FindCycle() {
  std::map<Slot, int> waiters;
  std::vector<int> awaited(job_.ranks);  // In so many slots.
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    if (!IsHeld(rank)) continue;
    for (const Slot slot : Holdups(rank)) {
      if (waiters[slot]++ > 0) continue;
      for (const Rank missing : Missing(slot)) {
        if (missing != kNoRank) ++awaited[missing];
      }
    }
  }
  std::vector<Rank> pending;
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    if (IsHeld(rank) && awaited[rank] == 0) pending.push_back(rank);
  }
  while (!pending.empty()) {
    const Rank rank = pending.back();
    pending.pop_back();
    for (const Slot slot : Holdups(rank)) {
      if (--waiters[slot] > 0) continue;
      for (const Rank missing : Missing(slot)) {
        if (missing != kNoRank && --awaited[missing] == 0 && IsHeld(missing))
          pending.push_back(missing);
      }
    }
  }
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    if (IsHeld(rank) && awaited[rank] > 0) cycle_.push_back(rank);
  }
}

}  // namespace ranktape
