// Works out who waits for whom where a run stops, and which of those waits can never end. The
// watchdog of a live job, `explain` and replays all decide by this whether a job hangs.
//
// Three words have exact meanings here, and each implies the one before:
//
// - A rank is blocked if one of its threads is inside an action that has not returned.
// - It is waiting if that action needs calls that cannot finish with what the ranks have issued so
//   far.
// - It is stuck if it would still be waiting after every rank that can move had made whichever
//   calls are needed of it.
//
// For example, rank 0 waits in an all_reduce that rank 1 has not issued. While rank 1 is running,
// rank 0 is only waiting. If rank 1 has exited, or waits for rank 0 in another call, rank 0 is
// stuck.
//
// devices.h has the rules for what can finish, and explains channels and slots.
#pragma once

#include <algorithm>
#include <set>
#include <vector>

#include "model/devices.h"

namespace ranktape {

// Whether the action's return proves that the work it waited for had finished. A wait that failed
// or was an abort proves nothing, nor does one that only may wait (kMay).
bool ProvesCompletion(const Action& action);

// Whether a `freeze` fault has stopped the program. Its streams then stand still too.
bool IsFrozen(const Program& program);

class WaitGraph {
 public:
  // Names a slot: the calls with this index on a channel of devices().
  struct Slot {
    int channel;
    size_t index;
    bool operator<(const Slot& other) const {
      return std::tie(channel, index) < std::tie(other.channel, other.index);
    }
  };

  // How to take a thread that is blocked in a launch, in a call that normally returns at once, or
  // in a destroy. It may be there only because its GPU or NCCL is slow.
  enum class Unsure : uint8_t { kStays, kGoesOn };

  // These do all the work. `job` must outlive the graph.
  explicit WaitGraph(const Job& job) : WaitGraph(job, job.transport) {}
  WaitGraph(const Job& job, const Transport& transport, Unsure unsure = Unsure::kStays);

  const Devices& devices() const { return devices_; }

  // The action that the rank is blocked in, if any. If several of its threads are blocked, it is
  // that of the last to block.
  const std::optional<Action>& BlockedIn(Rank rank) const { return waits_[rank].blocked_in; }
  // Whether that action waits for a channel with this purpose.
  bool IsBlockedFor(Rank rank, Devices::Purpose purpose) const {
    return devices_.IsFor(waits_[rank].wait, purpose);
  }
  // Whether that action is one of those that Unsure is about.
  bool IsInUnsureWait(Rank rank) const;
  // These two use the words as they are defined at the top of this file.
  bool IsWaiting(Rank rank) const;
  bool IsStuck(Rank rank) const { return waits_[rank].stuck; }
  bool AnyStuck() const;
  // Whether the stuck ranks are stuck only because of ranks that stay in their own CPU code
  // (End::How::kBusy). Those are first taken to go on. Only if no rank is stuck then are they taken
  // to stay, and this is true if that leaves some rank stuck.
  bool OnlyBusyRanksAreMissing() const { return only_busy_; }
  // Whether nothing is about to happen: every rank that is still running is waiting.
  bool IsAtRest() const;

  // The rank's oldest call or group set-up that cannot finish yet.
  std::optional<Devices::Call> OldestUnfinished(Rank rank) const {
    return devices_.OldestUnfinished(rank);
  }
  // The oldest of the rank's own calls that its wait depends on. There is none if its thread is
  // blocked on behalf of another rank of the same process.
  std::optional<Devices::Call> HeldUpBy(Rank rank) const;
  // The slots that the rank's wait depends on, and in which a call has started and not finished.
  std::set<Slot> Holdups(Rank rank) const;
  // These ranks, and all whose calls they need, directly or through others. That includes the calls
  // that a rank has issued and does not wait for yet.
  std::set<Rank> ReachedFrom(std::vector<Rank> pending) const;
  // The ranks that have not started their call of the slot, sorted. A member that the tape does not
  // show is kNoRank.
  std::vector<Rank> Missing(Slot slot) const;
  // The slots that stuck ranks wait for, directly or through the calls of other ranks.
  const std::set<Slot>& SlotsBehindStuckRanks() const { return behind_stuck_; }
  // The ranks that wait for each other in a deadlock, sorted. Stuck ranks that only wait for those
  // are left out. A rank that is not blocked can be among them, if its calls are queued behind each
  // other on its GPU.
  const std::vector<Rank>& Cycle() const { return cycle_; }
  bool IsInCycle(Rank rank) const { return std::binary_search(cycle_.begin(), cycle_.end(), rank); }

 private:
  // What one rank waits for.
  struct RankWait {
    std::optional<Action> blocked_in;
    Frontier wait;
    Frontier queued;  // If it is not stuck: its unstarted calls that stuck ranks wait for.
    // It is blocked, but may still make calls, as from another thread.
    bool has_free_thread = false;
    bool stuck = false;
  };

  void Feed(Rank rank);
  void BlockSiblings();
  void FindStuck(bool busy_ranks_go_on);
  void FollowStuckRanks();
  void FindCycle();
  bool IsHeld(Rank rank) const { return IsStuck(rank) || !waits_[rank].queued.empty(); }
  std::vector<Devices::Call> CallsHolding(Rank rank) const;

  const Job& job_;
  Devices devices_;
  std::vector<RankWait> waits_;
  std::set<Slot> behind_stuck_;
  std::vector<Rank> cycle_;
  bool only_busy_ = false;
};

}  // namespace ranktape
