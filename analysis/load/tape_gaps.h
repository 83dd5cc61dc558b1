// Finds what a recorded tape lacks.
#pragma once

#include <vector>

#include "analysis/load/claims.h"
#include "analysis/load/hosts/part_log.h"
#include "tape/job/gaps.h"

namespace ranktape {

// Files that are unsound, unread or dropped, and ends and parts that are missing. `parts_of_ranks`
// has -1 for a rank that is in none.
std::vector<Gap> GapsInFiles(const std::vector<PartLog>& parts,
                             const std::vector<int>& parts_of_ranks);

// Ranks that are not on the tape, and launchers that may have started them elsewhere. `sources`
// has the process of each rank, or -1.
std::vector<Gap> GapsInRanks(const std::vector<PartLog>& parts, const Processes& processes,
                             const std::vector<int>& sources);

}  // namespace ranktape
