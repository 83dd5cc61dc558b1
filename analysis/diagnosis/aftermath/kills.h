// Tells the ranks that died from those that were only killed along with them.
//
// When one rank fails, torchrun signals all the others, and when a job's time is up, Slurm signals
// every rank. Those ranks did nothing wrong, so their ends become `cut`. A rank that is killed
// alone while the rest are healthy keeps its end: that is a death, and may be the cause.
#pragma once

#include <cstdint>
#include <vector>
#include "tape/job/history.h"

namespace ranktape {

// Cuts each rank that was signalled after another had failed, or together with all the others.
// `first_signals` has, by rank, when another process first signalled it, or kNever. Returns the
// time of the first cut, or kNever.
uint64_t CutKilledRanks(History& history, const std::vector<uint64_t>& first_signals);

// Where one process drove several ranks and one of them met an error or an injected kill, the
// others only died with the process. Their ends become `cut`.
void CutSiblingsOfFailedRanks(History& history);

}  // namespace ranktape
