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

// A launcher that ends a job signals all its ranks within this time.
inline constexpr uint64_t kKilledTogether = kSecond;

// Whether an injected fault killed or stopped the program.
bool WasKilledByFault(const Program& program);

// Whether the first signals only gave notice, as a scheduler's do before a preemption: no rank had
// failed, all that were signalled handled it, and some went on to make calls. The job's end then
// begins with the SIGKILL that follows.
bool SignalsGaveNotice(const Job& job, const std::vector<uint64_t>& first_signals);

// Cuts each rank that was signalled after another had failed, or together with all the others.
// `first_signals` has, by rank, when another process first signalled it, or kNever. Returns the
// time of the first cut, or kNever.
uint64_t CutKilledRanks(History& history, const std::vector<uint64_t>& first_signals);

// Where one process drove several ranks and one of them met an error or an injected kill, the
// others only died with the process. Their ends become `cut`.
void CutSiblingsOfFailedRanks(History& history);

}  // namespace ranktape
