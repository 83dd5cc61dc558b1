// Who waits for whom at the end of a history, and which of those waits can never end. The hang
// watcher, `explain` and the model all decide by this.
#pragma once

#include <algorithm>
#include <set>
#include <vector>

#include "model/devices.h"

namespace ranktape {

// Whether its return shows that what it waited for had finished.
bool ProvesCompletion(const Action& action);

// A fault has stopped it, and its streams with it.
bool IsFrozen(const Program& program);

class WaitGraph {
 public:
  struct Slot {
    int channel;
    size_t index;
    bool operator<(const Slot& other) const {
      return std::tie(channel, index) < std::tie(other.channel, other.index);
    }
  };

  WaitGraph(const Job& job, bool rendezvous);

  const Devices& devices() const { return devices_; }

  // The action that the rank's host is inside. Of several threads, the last to block.
  const std::optional<Action>& BlockedIn(Rank rank) const { return waits_[rank].blocked_in; }
  // It is blocked on something that nothing issued so far can finish.
  bool IsWaiting(Rank rank) const;
  // It is blocked, and nothing that the other hosts could still do would release it.
  bool IsStuck(Rank rank) const { return waits_[rank].stuck; }
  bool AnyStuck() const;
  // The stuck ranks would go on if the hosts that ended `busy` did.
  bool OnlyBusyRanksAreMissing() const { return only_busy_; }
  // No host runs, and no blocked one is about to be released.
  bool IsAtRest() const;

  // The rank's oldest call or meeting that cannot finish yet.
  std::optional<Devices::Call> OldestUnfinished(Rank rank) const {
    return devices_.OldestUnfinished(rank);
  }
  // Its own call that holds it up. A rank that is blocked for a sibling has none.
  std::optional<Devices::Call> HeldUpBy(Rank rank) const;
  // The first unfinished slots that the rank's wait depends on.
  std::set<Slot> Holdups(Rank rank) const;
  // The members that have not reached the slot.
  std::vector<Rank> Missing(Slot slot) const;
  // The slots that stuck ranks wait in, directly or through others.
  const std::set<Slot>& SlotsBehindStuckRanks() const { return behind_stuck_; }
  // The stuck ranks, less those that only wait for a cycle of others. A rank whose host is free can
  // be a part of it, through calls that are queued behind each other.
  const std::vector<Rank>& Cycle() const { return cycle_; }
  bool IsInCycle(Rank rank) const { return std::binary_search(cycle_.begin(), cycle_.end(), rank); }

 private:
  struct RankWait {
    std::optional<Action> blocked_in;
    Frontier wait;
    Frontier queued;  // Of a host that is not stuck: its calls that stuck ones wait for.
    bool has_free_thread = false;  // Another of its threads makes calls too.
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
