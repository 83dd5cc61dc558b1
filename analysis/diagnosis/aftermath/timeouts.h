// Recognises a hang that a timeout turned into a crash.
//
// Suppose rank 0 waits for a call that rank 1 never makes. After ten minutes PyTorch's watchdog
// aborts rank 0, and the launcher kills rank 1. The tape then shows two deaths, and neither is the
// cause. The cause shows in what the ranks were waiting for just before the abort.
#pragma once

#include "tape/job/history.h"

namespace ranktape {

// If a rank aborted a communicator, timed out in Gloo or died after it had waited in vain, cuts
// every program just before that moment and sets `gave_up`. Otherwise it changes nothing.
void CutWhereRanksGaveUp(History& history);

}  // namespace ranktape
