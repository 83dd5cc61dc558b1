// Builds the Job of one attempt from the logs of its processes.
//
// Each action goes to the program of the rank whose device it used, so a process that drives four
// GPUs becomes four programs. Communicators become named groups of ranks. A process that is no rank
// becomes a helper program if it used files or its failure could matter, and is dropped otherwise.
#pragma once

#include <vector>
#include "analysis/load/attempts.h"
#include "tape/job/history.h"

namespace ranktape {

// Fills in the job, the libraries and `not_started` of the history. It takes the texts out of
// `context`, and the actions out of `processes`. Returns the index of each program's process, or -1
// for a rank that is not on the tape.
std::vector<int> BuildJob(Processes& processes, const Attempt& attempt, TapeContext& context,
                          History& history);

}  // namespace ranktape
