// Finds the moment after which a history shows only clean-up, and cuts it there. Once a timeout
// has aborted a communicator, or a launcher has begun to kill, the rest says nothing of the cause.
#pragma once

#include <map>

#include "tape/job/history.h"

namespace ranktape {

// Leaves the program as it stood at `time`. If it had not ended by then, it ends `cut`.
void CutAt(Program& program, uint64_t time);

// If a rank aborted a communicator or died after waiting in vain, cuts the history just before.
void CutWhereRanksGaveUp(History& history);

// The history was cut from outside at `time`. Hosts that had long been silent by then, while
// others waited for them, become `busy`.
void MarkStalls(History& history, uint64_t time);

// A rank that failed because Gloo lost a peer is left as it stood, waiting. `any_left` says that
// a peer may have left without the history showing it.
void CutRanksThatLostAPeer(History& history, bool any_left = false);

// A message whose wait failed, in a rank that went on, is only counted: nobody expects its partner.
void DropAbandonedMessages(Job& job);

// `stalls` has the supervisor's last report of each process, as a `busy` end. That becomes the end
// of its ranks that have not gone on since.
void MarkReportedStalls(History& history, const std::map<ProcessId, End>& stalls);

// Where one process drove several ranks and one of them met a kill or an error, the others did not
// fail themselves. They become `cut`.
void CutSiblingsOfFailedRanks(History& history);

// A rank that is stuck only because its thread waits for another rank becomes `busy`. That way its
// program says so too, and a replay with a process for each rank hangs alike.
void MarkRanksOfStuckThreads(Job& job);

}  // namespace ranktape
