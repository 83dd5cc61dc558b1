#include "analysis/wait_graph.h"

#include <algorithm>
#include <map>

namespace ranktape {

WaitGraph::WaitGraph(const Job& job, bool rendezvous)
    : job_(job), devices_(job, rendezvous), hosts_(job.ranks) {
  for (Rank rank = 0; rank < job.ranks; ++rank) Feed(rank);
  BlockSiblings();
  devices_.Settle();
  for (const Devices::Call& call : devices_.calls()) {
    if (!call.done && hosts_[call.rank].oldest == nullptr) hosts_[call.rank].oldest = &call;
  }
  FindStuck(true);
  if (AnyStuck()) return;
  FindStuck(false);
  only_busy_ = AnyStuck();
}

void WaitGraph::Feed(Rank rank) {
  const Program& program = job_.programs[rank];
  Host& host = hosts_[rank];
  std::map<std::tuple<int, Operation, Member>, uint32_t> callers;
  for (size_t i = 0; i < program.actions.size(); ++i) {
    const Action& action = program.actions[i];
    if (action.act == Act::kCall) {
      const bool is_message = IsPointToPoint(action.operation);
      callers[{action.group, is_message ? action.operation : Operation::kNone,
               is_message ? action.peer : Member{}}] = action.thread;
    }
    const Frontier wait = devices_.Issue(rank, i);
    if (!action.IsOpen()) {
      if (action.act != Act::kAbort && action.error == 0 && !action.Has(kMay))
        devices_.Confirm(wait);
    } else if (!program.end.IsGone() && action.act != Act::kAlloc) {
      host.blocked_in = &action;
      host.wait = wait;
    }
  }
  for (const auto& [channel, thread] : callers) host.threads.insert(thread);
  if (program.end.IsGone()) devices_.Lose(rank);
}

// A thread that drives several ranks is blocked for all of them.
void WaitGraph::BlockSiblings() {
  std::map<std::pair<ProcessId, uint32_t>, const Host*> blocked;
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    const Host& host = hosts_[rank];
    if (host.blocked_in == nullptr || job_.programs[rank].process == 0) continue;
    blocked[{job_.programs[rank].process, host.blocked_in->thread}] = &host;
  }
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    Host& host = hosts_[rank];
    const Program& program = job_.programs[rank];
    if (host.blocked_in != nullptr || program.actions.empty() || program.end.how == End::How::kBusy)
      continue;
    const auto sibling = blocked.find({program.process, program.actions.back().thread});
    if (sibling == blocked.end()) continue;
    host.blocked_in = sibling->second->blocked_in;
    host.wait = sibling->second->wait;
  }
}

// Assumes the best of every host that can still act, and of each host that this releases. What is
// blocked even then is stuck.
void WaitGraph::FindStuck(bool busy_hosts_go_on) {
  std::vector<bool> helpful(job_.ranks);
  bool any_waiting = false;
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    Host& host = hosts_[rank];
    const End& end = job_.programs[rank].end;
    host.stuck = IsWaiting(rank);
    any_waiting = any_waiting || host.stuck;
    // Another of its threads makes calls too, and may yet make the one that is needed.
    const bool has_free_thread = host.threads.size() > 1 && end.how == End::How::kRunning;
    helpful[rank] = (!host.stuck || has_free_thread) && !end.IsGone() &&
                    (busy_hosts_go_on || end.how != End::How::kBusy);
  }
  if (!any_waiting) return;
  Devices future = devices_;
  for (bool released = true; released;) {
    released = false;
    future.SettleAssuming(helpful);
    for (Rank rank = 0; rank < job_.ranks; ++rank) {
      if (!hosts_[rank].stuck || !future.IsDone(hosts_[rank].wait)) continue;
      hosts_[rank].stuck = false;
      helpful[rank] = released = true;
    }
  }
}

bool WaitGraph::IsWaiting(Rank rank) const { return !devices_.IsDone(hosts_[rank].wait); }

bool WaitGraph::AnyStuck() const {
  return std::any_of(hosts_.begin(), hosts_.end(), [](const Host& host) { return host.stuck; });
}

bool WaitGraph::IsAtRest() const {
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    if (job_.programs[rank].end.how == End::How::kRunning && !IsWaiting(rank)) return false;
  }
  return true;
}

void WaitGraph::AddHoldups(Frontier pending, std::set<int>& seen, std::vector<Slot>& slots) const {
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    const Devices::Batch& batch = devices_.batches()[id];
    if (batch.done || devices_.IsLost(batch) || !seen.insert(id).second) continue;
    if (!batch.started) {
      pending.insert(pending.end(), batch.after.begin(), batch.after.end());
      continue;
    }
    for (const int index : batch.calls) {
      const Devices::Call& call = devices_.calls()[index];
      if (!call.done) slots.push_back({call.channel, call.slot});
    }
  }
}

std::set<WaitGraph::Slot> WaitGraph::Holdups(Rank rank) const {
  std::set<int> seen;
  std::vector<Slot> slots;
  AddHoldups(hosts_[rank].wait, seen, slots);
  return {slots.begin(), slots.end()};
}

std::vector<Rank> WaitGraph::Missing(Slot slot) const {
  const Devices::Channel& channel = devices_.channels()[slot.channel];
  std::vector<Rank> missing;
  for (size_t member = 0; member < channel.members.size(); ++member) {
    const Devices::Call* call = devices_.CallAt(channel, member, slot.index);
    if (call == nullptr || !devices_.batches()[call->batch].started) {
      missing.push_back(channel.members[member]);
    }
  }
  std::sort(missing.begin(), missing.end());
  return missing;
}

std::set<WaitGraph::Slot> WaitGraph::SlotsBehindStuckRanks() const {
  std::set<int> seen;
  std::vector<Slot> pending;
  for (const Host& host : hosts_) {
    if (host.stuck) AddHoldups(host.wait, seen, pending);
  }
  std::set<Slot> slots;
  while (!pending.empty()) {
    const Slot slot = pending.back();
    pending.pop_back();
    if (!slots.insert(slot).second) continue;
    const Devices::Channel& channel = devices_.channels()[slot.channel];
    for (size_t member = 0; member < channel.members.size(); ++member) {
      const Devices::Call* call = devices_.CallAt(channel, member, slot.index);
      if (call != nullptr) AddHoldups({call->batch}, seen, pending);
    }
  }
  return slots;
}

std::vector<Rank> WaitGraph::Cycle() const {
  std::map<Rank, std::set<Slot>> holdups;
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    if (IsStuck(rank)) holdups[rank] = Holdups(rank);
  }
  for (size_t removed = 1; removed > 0;) {
    std::set<Slot> slots;
    for (const auto& [rank, own] : holdups) slots.insert(own.begin(), own.end());
    std::vector<bool> awaited(job_.ranks);
    for (const Slot slot : slots) {
      for (const Rank rank : Missing(slot)) {
        if (rank != kNoRank) awaited[rank] = true;
      }
    }
    removed = std::erase_if(holdups, [&](const auto& entry) { return !awaited[entry.first]; });
  }
  std::vector<Rank> cycle;
  cycle.reserve(holdups.size());
  for (const auto& [rank, own] : holdups) cycle.push_back(rank);
  return cycle;
}

}  // namespace ranktape
