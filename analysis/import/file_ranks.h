// Most files say their rank only in their names.
#pragma once

#include <string>
#include <vector>

#include "tape/job/action.h"

namespace ranktape {

// For each name, the number after "rank". Or else the last in which it differs from the names that
// are like it, or the last of all. kNoRank if it has none that can be a rank.
std::vector<Rank> RanksInNames(const std::vector<std::string>& names);

}  // namespace ranktape
