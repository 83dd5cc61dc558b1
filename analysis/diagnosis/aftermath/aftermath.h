// The first step in diagnosing a recorded tape: removing what only followed from the failure.
//
// A tape goes on after its job has failed. Watchdogs abort communicators, Gloo fails the waits of
// healthy ranks, and the launcher kills the rest. Each of those looks like a failure in itself. So
// each rank is taken back to the moment before the failure reached it, and the later steps of
// diagnosis see only the cause and the waits that it led to. Flags in the History, such as
// `ended_by_launcher`, remember what was cut. `show` and `replay` also use the history after this
// step, which is why a replay does not repeat a launcher's kills.
//
// Each rule has a file in this folder. This one applies them in order.
#pragma once

#include "analysis/load/recorded_run.h"

namespace ranktape {

// Changes `run.history` in place.
void CutAftermath(RecordedRun& run);

}  // namespace ranktape
