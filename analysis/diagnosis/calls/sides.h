// Sorts the members of a group into sides, by the call that each made at one point. The checks in
// this folder use the sides to find a majority, and so the ranks that differ from it.
//
// Two terms come from model/devices.h. A channel is a series of calls that must pair up: the
// collectives of one group, or the messages from one rank to another. Slot N of a channel holds the
// Nth call of each member. If ranks 0 and 2 have an all_reduce in slot 5 and rank 1 has a barrier,
// that slot has the sides {0, 2} and {1}.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/diagnosis/position.h"
#include "model/wait_graph.h"

namespace ranktape {

// The members that made equal calls in a slot, or those that made none.
struct Side {
  std::vector<size_t> members;   // Their indices in the channel.
  std::vector<Rank> ranks;       // Their global ranks, in the same order.
  const Action* call = nullptr;  // The first member's call. Null for the side that made none.
};

// All sides of one slot. The side that made no call, if there is one, comes last.
struct Partition {
  size_t slot = 0;
  std::vector<Side> sides;

  const Side& Largest() const;
  // The ranks outside the largest side. Empty unless that side has more than half of the ranks.
  std::vector<Rank> Minority() const;
};

// Reads the calls of one channel by member and slot.
class ChannelView {
 public:
  ChannelView(const Job& job, const Devices& devices, int channel)
      : job_(job), devices_(devices), channel_(devices.channels()[channel]) {}

  const Job& job() const { return job_; }
  const Devices::Channel& channel() const { return channel_; }
  // How many calls the member has made in this channel.
  size_t Length(size_t member) const { return devices_.Length(channel_, member); }
  // The position of the member's call in the slot, or its program's end if it made none.
  Position Where(size_t member, size_t slot) const;
  const Action& CallOf(size_t member, size_t slot) const;
  // Whether the member made the same call in an earlier slot too, as it would in a loop.
  bool IsRoutine(size_t member, size_t slot) const;
  // Whether the rank has exited or given up the group, and has not failed.
  bool LeftCleanly(Rank rank) const;
  // Whether every member has exited or been killed.
  bool AllAreGone() const;

  // What puts two members on the same side.
  enum class By : uint8_t {
    // Their calls agree in operation, size, type, root and reduction. A member with no call in the
    // slot is on a side only if it has left cleanly.
    kTerms,
    // As kTerms, but every member with no call in the slot is on the last side.
    kArrival,
    // Their calls also have the same site and shape, and equally many steps lie between these calls
    // and their previous ones. A member with no call in the slot is on no side.
    kOrigin,
  };
  // `ignored` says for each member whether to leave it out. If it is empty, none is left out.
  Partition PartitionAt(size_t slot, By by, const std::vector<bool>& ignored = {}) const;

 private:
  const Job& job_;
  const Devices& devices_;
  const Devices::Channel& channel_;
};

}  // namespace ranktape
