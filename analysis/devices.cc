#include "analysis/devices.h"

#include <algorithm>
#include <utility>

namespace ranktape {

bool Clash(const Action& a, const Action& b) {
  if (a.CallBytes() != b.CallBytes()) return true;
  if (IsPointToPoint(a.operation)) return false;
  if (a.amount != b.amount) return true;
  return a.operation != b.operation || (Info(a.operation).peer == Peer::kRoot && a.peer != b.peer);
}

Devices::Devices(const Job& job, bool rendezvous)
    : job_(&job), rendezvous_(rendezvous), ranks_(job.ranks) {}

Frontier Devices::Issue(Rank rank, size_t index) {
  RankState& state = ranks_[rank];
  const Action& action = job_->programs[rank].actions[index];
  switch (action.act) {
    case Act::kCall:
      if (!state.in_batch) return Launch(rank, {index}, action.IsOpen());
      state.batch.push_back(index);
      return {};
    case Act::kBatchBegin:
      state.in_batch = true;
      return {};
    case Act::kBatchEnd:
      state.in_batch = false;
      return Launch(rank, std::exchange(state.batch, {}), action.IsOpen());
    case Act::kInit:
      return Meet(rank, index, Purpose::kInit);
    case Act::kSplit:
      return Meet(rank, index, Purpose::kSplit);
    case Act::kDestroy:
    case Act::kAbort: {
      if (action.act == Act::kDestroy && !action.IsOpen()) state.left.insert(action.group);
      const auto latest = state.latest.find(action.group);
      return latest == state.latest.end() ? Frontier{} : Frontier{latest->second};
    }
    case Act::kStream:
      state.streams[action.stream].blocking = action.Has(kBlocking);
      return {};
    case Act::kEventRecord:
      state.events[action.name] = Tail(rank, action.stream);
      return {};
    case Act::kEventWait:
      Merge(Tail(rank, action.stream), state.events[action.name]);
      return {};
    case Act::kSync:
    case Act::kSeen:
      return Synchronize(rank, action);
    case Act::kFree:
      return action.Has(kTensor | kPooled) ? Frontier{} : Launched(rank, false);
    default:
      return {};
  }
}

Frontier Devices::Synchronize(Rank rank, const Action& action) {
  if (action.Has(kDevice)) return Launched(rank, action.Has(kOnHost));
  if (action.Has(kEvent)) return ranks_[rank].events[action.name];
  // Kernels are not on the tape. A host that is stuck may be behind one, and so behind the default
  // stream; one that came back proves only the stream's own calls.
  if (action.stream == 0 || action.IsOpen()) return Tail(rank, action.stream);
  return ranks_[rank].streams[action.stream].frontier;
}

Frontier Devices::Launched(Rank rank, bool on_host_too) const {
  Frontier frontier = on_host_too ? ranks_[rank].host_sends : Frontier{};
  for (const auto& [group, batch] : ranks_[rank].latest) {
    if (on_host_too || !job_->groups[group].on_host) frontier.push_back(batch);
  }
  return frontier;
}

Frontier& Devices::Tail(Rank rank, TextId name) {
  auto& streams = ranks_[rank].streams;
  Stream& legacy = streams[0];
  Stream& stream = streams[name];
  if (name != 0 && stream.blocking) Merge(stream.frontier, legacy.frontier);
  if (name != 0) return stream.frontier;
  for (const auto& [other_name, other] : streams) {
    if (other_name != 0 && other.blocking) Merge(legacy.frontier, other.frontier);
  }
  return legacy.frontier;
}

// A communicator runs its batches in order, so only the last of each group is kept.
void Devices::Merge(Frontier& into, const Frontier& from) const {
  for (const int batch : from) {
    const auto same = std::find_if(into.begin(), into.end(), [&](int other) {
      return batches_[other].group == batches_[batch].group;
    });
    if (same == into.end()) {
      into.push_back(batch);
    } else {
      *same = std::max(*same, batch);
    }
  }
}

int Devices::NewBatch(Rank rank, int group, const Frontier& after) {
  const int id = static_cast<int>(batches_.size());
  Batch batch{.rank = rank, .group = group, .after = after};
  for (const int before : after) {
    if (batches_[before].done) continue;
    batches_[before].followers.push_back(id);
    ++batch.unfinished_before;
  }
  if (batch.unfinished_before == 0) ready_.push_back(id);
  batches_.push_back(std::move(batch));
  return id;
}

std::pair<int, int> Devices::Locate(Rank rank, const Action& action, Purpose purpose) {
  const Group& group = job_->groups[action.group];
  const auto [known, is_new_member] = ranks_[rank].member.try_emplace(action.group);
  if (is_new_member) known->second = Index(group.MemberOf(rank));
  const int self = known->second;
  const bool is_message = action.act == Act::kCall && IsPointToPoint(action.operation);
  const bool sends = action.operation == Operation::kSend;
  const int from = !is_message ? -1 : sends ? self : Index(action.peer);
  const int to = !is_message ? -1 : sends ? Index(action.peer) : self;

  const auto [entry, is_new] = channel_ids_.try_emplace(
      {purpose, action.group, from, to, is_message ? action.handle : 0}, channels_.size());
  if (is_new) {
    Channel& channel = channels_.emplace_back(Channel{.purpose = purpose, .group = action.group});
    channel.members =
        is_message ? std::vector{group.members[from], group.members[to]} : group.members;
    channel.calls.resize(channel.members.size());
  }
  return {entry->second, !is_message ? self : sends ? 0 : 1};
}

void Devices::AddCall(int batch, size_t action, std::pair<int, int> place) {
  Channel& channel = channels_[place.first];
  std::vector<int>& own = channel.calls[place.second];
  const int id = static_cast<int>(calls_.size());
  calls_.push_back({batches_[batch].rank, action, batch, place.first, own.size()});
  own.push_back(id);
  if (channel.started.size() < own.size()) channel.started.push_back(0);
  batches_[batch].calls.push_back(id);
  ++batches_[batch].unfinished_calls;
}

Frontier Devices::Meet(Rank rank, size_t index, Purpose purpose) {
  const Action& action = job_->programs[rank].actions[index];
  const int batch = NewBatch(rank, action.group, {});
  AddCall(batch, index, Locate(rank, action, purpose));
  return {batch};
}

Frontier Devices::Launch(Rank rank, const std::vector<size_t>& indices, bool host_is_stuck) {
  RankState& state = ranks_[rank];
  const std::vector<Action>& actions = job_->programs[rank].actions;
  std::vector<size_t> kept;  // NCCL drops an empty collective without telling the others.
  std::copy_if(indices.begin(), indices.end(), std::back_inserter(kept), [&](size_t index) {
    return actions[index].amount > 0 || IsPointToPoint(actions[index].operation);
  });
  if (kept.empty()) return {};

  Frontier after;
  Frontier connecting;
  for (const size_t index : kept) {
    const Action& call = actions[index];
    Merge(after, Tail(rank, call.stream));
    const auto latest = state.latest.find(call.group);
    if (latest != state.latest.end() && IsOrdered(call)) after.push_back(latest->second);
    // Gloo connects when the group is made, and NCCL when a graph is captured.
    if (job_->groups[call.group].on_host || call.Has(kInGraph)) continue;
    const std::pair<int, int> place = Locate(rank, call, Purpose::kConnect);
    if (!channels_[place.first].calls[place.second].empty()) continue;
    if (connecting.empty()) connecting = {NewBatch(rank, call.group, {})};
    AddCall(connecting[0], index, place);
  }
  after.insert(after.end(), connecting.begin(), connecting.end());
  std::sort(after.begin(), after.end());
  after.erase(std::unique(after.begin(), after.end()), after.end());

  const int batch = NewBatch(rank, actions[kept[0]].group, after);
  for (const size_t index : kept) {
    const Action& call = actions[index];
    const Purpose purpose =
        IsPointToPoint(call.operation) ? Purpose::kMessages : Purpose::kCollectives;
    AddCall(batch, index, Locate(rank, call, purpose));
    state.streams[call.stream].frontier = {batch};
    if (IsOrdered(call)) state.latest[call.group] = batch;
    if (!IsOrdered(call) && call.operation == Operation::kSend) state.host_sends.push_back(batch);
  }
  // A warm call only enqueues, but NCCL may block in any.
  return connecting.empty() && host_is_stuck ? Frontier{batch} : connecting;
}

void Devices::Confirm(const Frontier& frontier) {
  for (Frontier pending = frontier; !pending.empty();) {
    const int id = pending.back();
    pending.pop_back();
    Batch& batch = batches_[id];
    if (std::exchange(batch.confirmed, true)) continue;
    pending.insert(pending.end(), batch.after.begin(), batch.after.end());
    Start(id);
    for (const int call : batch.calls) Finish(call);
  }
}

void Devices::Start(int batch) {
  if (std::exchange(batches_[batch].started, true)) return;
  for (const int id : batches_[batch].calls) {
    const Call& call = calls_[id];
    Channel& channel = channels_[call.channel];
    const bool is_full = ++channel.started[call.slot] == static_cast<int>(channel.members.size());
    if (is_full || channel.purpose == Purpose::kMessages) {
      changed_slots_.emplace_back(call.channel, call.slot);
    }
  }
}

void Devices::Finish(int id) {
  Call& call = calls_[id];
  if (std::exchange(call.done, true)) return;
  if (channels_[call.channel].purpose == Purpose::kMessages) {
    changed_slots_.emplace_back(call.channel, call.slot + kEagerSlots);
  }
  Batch& batch = batches_[call.batch];
  if (--batch.unfinished_calls > 0) return;
  batch.done = true;
  for (const int follower : std::exchange(batch.followers, {})) {
    if (--batches_[follower].unfinished_before == 0) ready_.push_back(follower);
  }
}

bool Devices::SlotClashes(const Channel& channel, size_t slot) const {
  if (channel.purpose != Purpose::kCollectives && channel.purpose != Purpose::kMessages) {
    return false;
  }
  const Action* first = nullptr;
  for (size_t member = 0; member < channel.members.size(); ++member) {
    const Call* call = CallAt(channel, member, slot);
    if (call == nullptr) continue;
    if (first == nullptr) first = &ActionOf(*call);
    if (Clash(*first, ActionOf(*call))) return true;
  }
  return false;
}

void Devices::TryEagerSend(const Channel& channel, size_t slot) {
  const Call* send = CallAt(channel, 0, slot);
  if (rendezvous_ || job_->groups[channel.group].on_host) return;
  if (send == nullptr || ActionOf(*send).CallBytes() > kEagerBytes) return;
  if (!batches_[send->batch].started || IsLost(batches_[send->batch])) return;
  const Call* freed = slot < kEagerSlots ? nullptr : CallAt(channel, 1, slot - kEagerSlots);
  if (slot < kEagerSlots || (freed != nullptr && freed->done)) Finish(channel.calls[0][slot]);
}

// Returns whether it finished a call.
bool Devices::TrySlot(int id, size_t slot, const std::vector<bool>* helpful) {
  const Channel& channel = channels_[id];
  if (channel.purpose == Purpose::kMessages) TryEagerSend(channel, slot);
  std::vector<int> unfinished;
  for (size_t member = 0; member < channel.members.size(); ++member) {
    const Call* call = CallAt(channel, member, slot);
    const Rank rank = channel.members[member];
    if (call == nullptr) {
      if (helpful == nullptr) return false;
      if (rank != kNoRank && (!(*helpful)[rank] || HasLeft(rank, channel.group))) return false;
    } else if (!call->done) {
      if (!batches_[call->batch].started || IsLost(batches_[call->batch])) return false;
      unfinished.push_back(channel.calls[member][slot]);
    }
  }
  if (unfinished.empty() || SlotClashes(channel, slot)) return false;
  for (const int call : unfinished) Finish(call);
  return true;
}

void Devices::Settle() {
  while (!ready_.empty() || !changed_slots_.empty()) {
    for (const int batch : std::exchange(ready_, {})) {
      if (!IsLost(batches_[batch])) Start(batch);
    }
    for (const auto& [channel, slot] : std::exchange(changed_slots_, {})) {
      TrySlot(channel, slot, nullptr);
    }
  }
}

void Devices::SettleAssuming(const std::vector<bool>& helpful) {
  // A channel's slots finish in order, so each is taken up where it last got stuck.
  std::vector<size_t> next(channels_.size());
  for (bool moved = true; moved;) {
    moved = false;
    for (size_t id = 0; id < channels_.size(); ++id) {
      const Channel& channel = channels_[id];
      for (size_t& slot = next[id]; slot < channel.started.size(); ++slot) {
        Settle();
        const bool finished = TrySlot(static_cast<int>(id), slot, &helpful);
        const auto is_pending = [&](const std::vector<int>& own) {
          return slot < own.size() && !calls_[own[slot]].done;
        };
        if (!finished && std::any_of(channel.calls.begin(), channel.calls.end(), is_pending)) break;
        moved = true;
      }
    }
  }
  Settle();
}

bool Devices::IsDone(const Frontier& frontier) const {
  return std::all_of(frontier.begin(), frontier.end(),
                     [&](int batch) { return batches_[batch].done; });
}

}  // namespace ranktape
