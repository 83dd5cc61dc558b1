// What the devices of a job can finish, given the actions that their hosts have issued.
//
// Everything that waits for another rank is a call on a channel: a group's collectives, one
// direction between two of its members, or a meeting of hosts (init, split, first use). The nth
// calls of a channel's members belong together, and form its nth slot. A member's end of a channel
// is a port, whose calls finish in order, so progress is one count for each port. Nothing else
// takes time, so a stream, an event and a waiting host are each just a few such counts: a frontier.
//
// The model feeds actions as its hosts reach them. The wait graph feeds a whole history, and
// confirms what the hosts saw finish, because what was observed outranks the rules here.
#pragma once

#include <functional>
#include <optional>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "tape/job/job.h"

namespace ranktape {

// The first `count` calls of a port.
struct Mark {
  uint32_t port = 0;
  uint32_t count = 0;
};
using Frontier = absl::InlinedVector<Mark, 2>;

// Up to here a send may finish before its receiver starts: NCCL's largest slot, and its slots for
// each connection.
inline constexpr uint64_t kEagerBytes = 512 << 10;
inline constexpr size_t kEagerSlots = 8;

// Whether NCCL would wait for ever on two calls in one slot.
bool Clash(const Action& a, const Action& b);
// Whether they compute what was meant.
bool Agree(const Action& a, const Action& b);
// Whether they came from one line, with tensors of one shape.
bool HaveOneOrigin(const Action& a, const Action& b);

class Devices {
 public:
  enum class Purpose : uint8_t { kCollectives, kMessages, kInit, kSplit, kConnect };
  // Whether a channel carries the program's calls, and not the meetings that set up a group.
  static constexpr bool CarriesCalls(Purpose purpose) {
    switch (purpose) {
      case Purpose::kCollectives:
      case Purpose::kMessages:
        return true;
      case Purpose::kInit:
      case Purpose::kSplit:
      case Purpose::kConnect:
        break;
    }
    return false;
  }
  static constexpr uint32_t kNone = UINT32_MAX;

  struct Call {
    Rank rank;
    size_t action;  // Index in the rank's program.
    int channel;
    size_t slot;
    bool started;
    bool done;
  };
  // How the calls of a slot compare with the first that was issued.
  struct Slot {
    uint32_t first;    // Its member.
    uint32_t odd = 0;  // How many have other terms, another origin, or come after other steps.
    uint16_t steps;    // Since the member's call before.
    bool disagrees = false;
    bool clashes = false;
    bool is_lost = false;
  };
  struct Channel {
    Purpose purpose;
    int group;
    std::vector<Rank> members;    // For messages: the sender, then the receiver.
    std::vector<uint32_t> ports;  // By member. kNone until its first call.
    std::vector<Slot> slots;
  };

  // Actions are looked up in `job`, whose programs may grow. The model `predicts`: it loses the
  // calls that are marked so, and never confirms.
  Devices(const Job& job, bool rendezvous, bool predicts = false);

  // Returns what the host waits for before it goes on.
  Frontier Issue(Rank rank, size_t action);
  // Calls `seen`, if there is one, with each port that this takes further.
  void Confirm(const Frontier& frontier, const std::function<void(Mark)>& seen = {});
  // The rank's process is gone, and with it whatever its device had not finished.
  void Lose(Rank rank) { ranks_[rank].lost = true; }
  // Finishes all that can finish. Returns the ranks that got further.
  std::vector<Rank> Settle();

  // Until Forget(), members that the tape does not show make any call that is asked of them, and
  // so do the ranks given to Trust().
  void Suppose();
  void Trust(Rank rank);
  void Forget();

  bool IsDone(const Frontier& frontier) const;
  // It has destroyed its communicator, and so will make no more calls on it.
  bool HasLeft(Rank rank, int group) const;
  // The started calls that the frontier waits for, passing over the ports in `seen`.
  void AddHoldups(Frontier pending, absl::flat_hash_set<uint32_t>& seen,
                  std::vector<Call>& calls) const;
  std::optional<Call> OldestUnfinished(Rank rank) const;
  // The oldest that the host has not seen finish.
  std::optional<Call> OldestUnconfirmed(Rank rank) const;
  bool WaitsForLostCall(Rank rank) const;
  // How many of the rank's calls it has not seen finish.
  uint64_t CountUnconfirmed(Rank rank) const;
  // How many of its NCCL calls have finished. Those of a batch finish together.
  uint64_t CountFinished(Rank rank) const;

  const std::vector<Channel>& channels() const { return channels_; }
  size_t Length(const Channel& channel, size_t member) const {
    return channel.ports[member] == kNone ? 0 : ports_[channel.ports[member]].entries.size();
  }
  // Nothing if the member has not issued it.
  std::optional<Call> CallAt(const Channel& channel, size_t member, size_t slot) const;
  // Without its times.
  const Action& ActionOf(const Call& call) const {
    return job_->programs[call.rank].actions.Peek(call.action);
  }
  // The channels that the rank has used, and which member it is in each.
  std::vector<std::pair<int, size_t>> ChannelsOf(Rank rank) const;

 private:
  struct Entry {
    uint32_t action;
    uint32_t after;  // Where its marks begin in the rank's `afters`, or kNone.
  };
  // One with no channel is a gate: its entries stand for whole batches, and finish as they start.
  struct Port {
    Rank rank;
    int channel;
    uint32_t member;
    int group;
    bool is_ordered;  // Its calls wait for the group's earlier ones.
    bool is_connected = false;
    uint32_t confirmed = 0;
    uint64_t steps = 0;  // At its last call.
    std::vector<Entry> entries;
  };
  struct PortState {
    uint32_t done = 0;
    uint32_t checked = 0;  // Marks of the next call that are known to be done.
    uint32_t first_waiter = kNone;
    uint32_t next_waiter = kNone;
    bool started = false;  // The next call.
    bool is_queued = false;
  };
  struct ChannelState {
    uint32_t slot = 0;
    uint32_t arrived = 0;  // The members before this one have.
    bool is_queued = false;
  };
  struct Stream {
    Frontier frontier;
    bool blocking = false;
  };
  // A rank's part in a group.
  struct Membership {
    int group;
    int member;
    Mark latest;
    uint32_t collectives = kNone;
    uint32_t gate = kNone;
    bool left = false;
  };
  struct RankState {
    absl::InlinedVector<Membership, 1> memberships;
    Stream legacy;
    uint64_t steps = 0;
    bool in_batch = false;
    bool lost = false;
    bool trusted = false;
    bool has_moved = false;
    std::vector<Mark> afters;  // Lists, whose last marks have kLast in their ports.
    absl::flat_hash_map<TextId, Stream> streams;
    std::vector<TextId> blocking;
    absl::flat_hash_map<TextId, Frontier> events;
    std::vector<size_t> batch;  // Calls that wait for the end of their batch.
    std::vector<uint32_t> ports;
    std::vector<uint32_t> gloo_sends;  // Ports.
    std::vector<int> needed_in;        // Channels that would go on if it were trusted.
  };
  static constexpr uint32_t kLast = 1U << 31;
  using Key = std::tuple<Purpose, int, int, int, uint32_t>;

  // devices.cc takes in what hosts issue.
  Frontier Launch(Rank rank, absl::Span<const size_t> indices, bool never_returned);
  Frontier Synchronize(Rank rank, const Action& action);
  // All that the rank has launched on its device, and what Gloo finishes before a process exits.
  Frontier Launched(Rank rank, bool with_gloo) const;
  // What new work on the stream comes after, by the rules of the legacy default stream.
  Frontier& Tail(Rank rank, TextId stream);
  Stream& StreamOf(Rank rank, TextId name);
  void Merge(Frontier& into, Mark mark) const;
  Membership& MembershipOf(Rank rank, int group);
  uint32_t PortOf(Rank rank, const Action& action, Purpose purpose);
  uint32_t NewPort(Port port);
  uint32_t StoreAfter(Rank rank, const Frontier& after);
  Mark AddCall(uint32_t id, size_t index, uint32_t after);
  void Compare(Channel& channel, Port& port, const Action& call);

  // devices_progress.cc finishes it.
  void Queue(uint32_t id);
  void QueueChannel(int id);
  void TryStart(uint32_t id);
  void FinishUpTo(uint32_t id, uint32_t count);
  void TryEagerSend(const Channel& channel);
  bool TrySlot(int id);
  template <typename Finished>
  std::optional<Call> OldestAfter(Rank rank, Finished finished) const;
  bool HasArrived(int id, size_t member, size_t slot);
  // Goes through the marks that an entry comes after, from `first`, while `visit` returns true.
  template <typename Visit>
  void ForEachAfter(const Port& port, size_t entry, size_t first, Visit visit) const;

  const Job* job_;
  bool rendezvous_;
  bool predicts_;
  std::vector<RankState> ranks_;
  std::vector<Port> ports_;
  std::vector<Channel> channels_;
  absl::flat_hash_map<Key, int> channel_ids_;
  std::vector<PortState> port_states_;
  std::vector<ChannelState> channel_states_;
  std::optional<std::pair<std::vector<PortState>, std::vector<ChannelState>>> before_supposing_;
  std::vector<uint32_t> queued_ports_;
  std::vector<int> queued_channels_;
  std::vector<Rank> moved_;
};

}  // namespace ranktape
