// Puts the parts of a tape on one clock.
//
// No member can see a collective finish before every member has started it. So each such meeting
// bounds the difference of two hosts' clocks from both sides. The wall clocks are believed only
// within those bounds. Otherwise the members are taken to have finished at the same time.
#pragma once

#include <vector>

#include "analysis/load/hosts/part_log.h"

namespace ranktape {

void AlignClocks(std::vector<PartLog>& parts);

}  // namespace ranktape
