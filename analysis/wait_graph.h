// Who waits for whom at the end of a history, and which of those waits can never end. The hang
// watcher, `explain` and the model all decide by this.
#pragma once

#include <set>
#include <vector>

#include "analysis/devices.h"

namespace ranktape {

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

  // The action that the rank's host is inside, or null.
  const Action* BlockedIn(Rank rank) const { return hosts_[rank].blocked_in; }
  // It is blocked on something that nothing issued so far can finish.
  bool IsWaiting(Rank rank) const;
  // It is blocked, and nothing that the other hosts could still do would release it.
  bool IsStuck(Rank rank) const { return hosts_[rank].stuck; }
  bool AnyStuck() const;
  // The stuck ranks would go on if the hosts that ended `busy` did.
  bool OnlyBusyHostsAreMissing() const { return only_busy_; }
  // No host runs, and no blocked one is about to be released.
  bool IsAtRest() const;

  // The rank's oldest call or meeting that cannot finish yet, or null.
  const Devices::Call* OldestUnfinished(Rank rank) const { return hosts_[rank].oldest; }
  // The first unfinished slots that the rank's wait depends on.
  std::set<Slot> Holdups(Rank rank) const;
  // The members that have not reached the slot.
  std::vector<Rank> Missing(Slot slot) const;
  // The slots that stuck ranks wait in, directly or through others.
  std::set<Slot> SlotsBehindStuckRanks() const;
  // The stuck ranks, less those that only wait for a cycle of others.
  std::vector<Rank> Cycle() const;

 private:
  struct Host {
    const Action* blocked_in = nullptr;
    Frontier wait;
    std::set<uint32_t> threads;  // The last to call on each group.
    const Devices::Call* oldest = nullptr;
    bool stuck = false;
  };

  void Feed(Rank rank);
  void BlockSiblings();
  void FindStuck(bool busy_hosts_go_on);
  void AddHoldups(Frontier pending, std::set<int>& seen, std::vector<Slot>& slots) const;

  const Job& job_;
  Devices devices_;
  std::vector<Host> hosts_;
  bool only_busy_ = false;
};

}  // namespace ranktape
