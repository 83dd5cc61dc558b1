// Puts the parts of a tape on one clock, so that events on different hosts can be ordered.
//
// The hosts' wall clocks may differ by more than the time between a failure and its consequences.
// Collectives give a better measure: no member can see an all-reduce finish before every member has
// started it. Each one that two hosts share therefore bounds the difference of their clocks from
// both sides. The wall clocks are believed if they lie within those bounds. Otherwise the members
// are taken to have finished at the same moment.
#pragma once

#include <vector>

#include "analysis/load/hosts/part_log.h"

namespace ranktape {

// Shifts all times in each part by one offset.
void AlignClocks(std::vector<PartLog>& parts);

}  // namespace ranktape
