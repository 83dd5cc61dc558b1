// Lines up the calls that other tools' files list, so that the nth call in a group is the same call
// on every member. The same goes for the messages between each pair of ranks.
//
// The files begin at different calls, because Flight Recorder's ring buffer has wrapped, or because
// a log names only the call that timed out. If rank 0 lists collectives 90 to 100 and rank 1 lists
// 95 to 99, both are cut to begin at 95. What is cut may itself point at a culprit, so it is summed
// up in the result.
#pragma once

#include <map>
#include <set>
#include "analysis/import/evidence.h"

namespace ranktape {

struct Alignment {
  std::map<Rank, uint64_t> left_out;  // How many calls were removed from each rank.
  // These list as unfinished a call that their peers have finished, so their GPUs stood still.
  std::set<Rank> stopped;
  std::set<Rank> doubtful;  // These may have issued more calls than their files show.
  bool is_even = true;      // No rank has issued a call that one of its partners has not.
};

// Removes the events that cannot be paired. SettleMembers must have run.
Alignment AlignCalls(Evidence& evidence);

}  // namespace ranktape
