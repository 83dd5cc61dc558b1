// Finds what a recorded tape lacks, so that a tape that could hide a failure is never called `ok`.
// tape/job/gaps.h lists the kinds of gap.
//
// In both functions, `rank_processes` has the index of each rank's process, or -1 for a rank that
// is not on the tape.
#pragma once

#include <vector>
#include "analysis/load/hosts/part_log.h"
#include "analysis/load/processes.h"
#include "tape/job/gaps.h"

namespace ranktape {

// Adds the parts that are missing or stop early, and the files that are damaged, dropped or unread.
void AddGapsInFiles(const std::vector<PartLog>& parts, const Processes& processes,
                    const std::vector<int>& rank_processes, std::vector<Caveat>& gaps);

// Adds the ranks that are not on the tape, and launchers such as srun or ssh that may have started
// the real job where the recorder could not follow.
void AddGapsInRanks(const std::vector<PartLog>& parts, const Processes& processes,
                    const std::vector<int>& rank_processes, std::vector<Caveat>& gaps);

}  // namespace ranktape
