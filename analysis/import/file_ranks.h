// Reads ranks out of file names. Flight Recorder dumps and memory snapshots do not say inside which
// rank wrote them.
#pragma once

#include <string>
#include <vector>

#include "tape/job/action.h"

namespace ranktape {

// The rank of each file, by the first rule that applies:
//   - the number after "rank": 3 for "rank_3_step_100";
//   - a number in which it differs from similar names: 0 and 1 for "dump_0_v2" and "dump_1_v2". Of
//     several, the one that begins lowest is taken, since ranks begin at 0 and pids do not;
//   - its last number.
// kNoRank for a name with no number that can be a rank.
std::vector<Rank> RanksInNames(const std::vector<std::string>& names);

}  // namespace ranktape
