// Lines the ranks' evidence up, so that the nth call of a channel is the same one on every rank.
//
// Sources begin at different calls: a ring has wrapped, or holds only what is unfinished. Each
// group is cut to the calls that all its members can show. What that leaves out may itself be the
// sign of a culprit: a rank that lists as unfinished what its peers have finished.
#pragma once

#include <set>

#include "analysis/import/evidence.h"

namespace ranktape {

struct Lineup {
  std::map<Rank, uint64_t> left_out;  // How many calls.
  std::set<Rank> stopped;             // Their devices stood still.
  std::set<Rank> doubtful;            // They may have issued more than they show.
  bool is_even = true;                // In every channel, all members have the same calls.
};

// Every group must have its members. Removes the events that cannot be paired.
Lineup LineUp(Evidence& evidence);

}  // namespace ranktape
