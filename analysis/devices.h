// What the devices of a job can finish, given the actions that their hosts have issued.
//
// Everything that waits for another rank is a call on a channel: a group's collectives, one
// direction between two of its members, or a meeting of hosts (init, split, first use). The nth
// calls of a channel's members belong together, and form its nth slot. Calls that are launched
// together form a batch, which starts once the batches before it have finished. Nothing else takes
// time, so a stream, an event and a waiting host are each just a set of batches: a frontier.
//
// The model feeds actions as its hosts reach them. The wait graph feeds a whole history, and
// confirms what the hosts saw finish, because what was observed outranks the rules here.
#pragma once

#include <map>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "tape/job.h"

namespace ranktape {

using Frontier = std::vector<int>;

// Up to here a send may finish before its receiver starts: NCCL's largest slot, and its slots for
// each connection.
inline constexpr uint64_t kEagerBytes = 512 << 10;
inline constexpr size_t kEagerSlots = 8;

// Whether NCCL would wait for ever on two calls in one slot.
bool Clash(const Action& a, const Action& b);

class Devices {
 public:
  enum class Purpose : uint8_t { kCollectives, kMessages, kInit, kSplit, kConnect };

  struct Call {
    Rank rank;
    size_t action;  // Index in the rank's program.
    int batch;
    int channel;
    size_t slot;
    bool done = false;
  };
  struct Batch {
    Rank rank;
    int group;
    std::vector<int> calls;
    Frontier after;
    std::vector<int> followers;
    int unfinished_before = 0;
    int unfinished_calls = 0;
    bool started = false;
    bool done = false;
    bool confirmed = false;  // A host saw it finish.
  };
  struct Channel {
    Purpose purpose;
    int group;
    std::vector<Rank> members;            // For messages: the sender, then the receiver.
    std::vector<std::vector<int>> calls;  // By member, then by slot.
    std::vector<int> started;             // By slot: how many calls.
  };

  // Actions are looked up in `job`, whose programs may grow.
  Devices(const Job& job, bool rendezvous);

  // Returns what the host waits for before it goes on.
  Frontier Issue(Rank rank, size_t action);
  void Confirm(const Frontier& frontier);
  // The rank's process is gone, and with it whatever its device had not finished.
  void Lose(Rank rank) { ranks_[rank].lost = true; }
  // Finishes all that can finish.
  void Settle();
  // The same, if these ranks, and members that the tape does not show, made any call that is asked
  // of them.
  void SettleAssuming(const std::vector<bool>& helpful);

  bool IsDone(const Frontier& frontier) const;
  bool IsLost(const Batch& batch) const { return ranks_[batch.rank].lost && !batch.done; }
  // It has destroyed its communicator, and so will make no more calls on it.
  bool HasLeft(Rank rank, int group) const { return ranks_[rank].left.contains(group); }
  bool SlotClashes(const Channel& channel, size_t slot) const;

  const std::vector<Call>& calls() const { return calls_; }
  const std::vector<Batch>& batches() const { return batches_; }
  const std::vector<Channel>& channels() const { return channels_; }
  const Action& ActionOf(const Call& call) const {
    return job_->programs[call.rank].actions[call.action];
  }
  // Null if the member has not issued it.
  const Call* CallAt(const Channel& channel, size_t member, size_t slot) const {
    return slot < channel.calls[member].size() ? &calls_[channel.calls[member][slot]] : nullptr;
  }

 private:
  struct Stream {
    Frontier frontier;
    bool blocking = false;
  };
  struct RankState {
    std::unordered_map<TextId, Stream> streams;
    std::unordered_map<TextId, Frontier> events;
    std::map<int, int> latest;  // By group: its last batch.
    std::map<int, int> member;  // By group.
    std::vector<size_t> batch;  // Calls that wait for the end of their batch.
    std::set<int> left;
    Frontier host_sends;
    bool in_batch = false;
    bool lost = false;
  };

  Frontier Launch(Rank rank, const std::vector<size_t>& actions, bool host_is_stuck);
  Frontier Meet(Rank rank, size_t action, Purpose purpose);
  Frontier Synchronize(Rank rank, const Action& action);
  // All that the rank has launched on its device, and what Gloo finishes before a process exits.
  Frontier Launched(Rank rank, bool on_host_too) const;
  // Whether it runs after the group's earlier calls. Gloo's messages wait for nothing but a
  // partner.
  bool IsOrdered(const Action& call) const {
    return !job_->groups[call.group].on_host || !IsPointToPoint(call.operation);
  }
  // What new work on the stream comes after, by the rules of the legacy default stream.
  Frontier& Tail(Rank rank, TextId stream);
  void Merge(Frontier& into, const Frontier& from) const;
  int NewBatch(Rank rank, int group, const Frontier& after);
  // The channel of an action, and the rank's place in it.
  std::pair<int, int> Locate(Rank rank, const Action& action, Purpose purpose);
  void AddCall(int batch, size_t action, std::pair<int, int> place);
  void Start(int batch);
  bool TrySlot(int channel, size_t slot, const std::vector<bool>* helpful);
  void TryEagerSend(const Channel& channel, size_t slot);
  void Finish(int call);

  const Job* job_;
  bool rendezvous_;
  std::vector<RankState> ranks_;
  std::vector<Call> calls_;
  std::vector<Batch> batches_;
  std::vector<Channel> channels_;
  std::map<std::tuple<Purpose, int, int, int, uint32_t>, int> channel_ids_;
  std::vector<int> ready_;
  std::vector<std::pair<int, size_t>> changed_slots_;
};

}  // namespace ranktape
