// Deals the actions of recorded processes out to the programs of a job.
#pragma once

#include <vector>

#include "analysis/load/claims.h"
#include "tape/job/history.h"

namespace ranktape {

// Fills `history.job`, using up the context's texts and the processes' entries. Returns, for each
// program, the index of its process, or -1 for a rank that is not on the tape.
std::vector<int> AssignRanks(Processes& processes, const Attempt& attempt, TapeContext& context,
                             History& history);

}  // namespace ranktape
