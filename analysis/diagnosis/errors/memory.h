// Works out why an allocation failed, by adding up the allocations and frees that came before it on
// the same GPU. The reason is one of: the device was full, its cache was fragmented, memory grew
// with each step, other ranks had allocated there, or a fault was injected.
//
// This reads every allocation of a rank, so the diagnosis does it only for the first cause.
#pragma once

#include "analysis/diagnosis/errors/device_memory.h"
#include "analysis/diagnosis/finding.h"

namespace ranktape {

// `finding` must be at the failed allocation. This adds the reason to its chain, and returns the
// device's figures. If other ranks had taken the memory, they become the finding's culprits, and
// the line that allocated the most becomes its site.
Memory ExplainMemory(const History& history, Finding& finding);

}  // namespace ranktape
