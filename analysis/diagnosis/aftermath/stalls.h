// Marks the ranks that kept their peers waiting by staying in their own CPU code, for example in a
// data loader that never returns.
//
// Such a rank records nothing, so its program just stops. These rules give it the end `busy`, which
// lets the wait graph blame it. Without that, a rank that stops only has an unknown future.
#pragma once

#include <cstdint>
#include "analysis/load/recorded_run.h"

namespace ranktape {

// For a job that a user, a scheduler or ranktape ended at `time`. If a rank had been blocked for
// seconds by then, sets `gave_up`, and ranks that had been silent for as long become `busy`.
void MarkSilentRanks(History& history, uint64_t time);

// The supervisor's last report that a process stood still becomes the end of the process's ranks
// that have neither gone on since nor are blocked. One with a call that can never finish becomes
// blocked on it.
void MarkReportedStalls(History& history, const Standstills& standstills);

// Gives each `busy` rank that has no site the stack that was last sampled while it was idle.
void PlaceBusyRanks(Job& job, const Standstills& standstills);

// Where one thread drives several ranks and blocks in a call of one, the others cannot go on
// either. They become `busy`, so that a replay with a process for each rank hangs in the same way.
void MarkRanksOfStuckThreads(Job& job);

}  // namespace ranktape
