// Looks for the event that sent a rank to another call than its peers: an exception whose `finally`
// block makes a call, or a signal whose handler made the rank save or stop.
#pragma once

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// For a finding about calls that differ or are not met. An exception becomes its cause. A signal
// only goes at the head of its chain, since the fault is the job's way of reacting to it.
Finding WithTrigger(const Job& job, const WaitGraph& graph, Finding finding);

}  // namespace ranktape
