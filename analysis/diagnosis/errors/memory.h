// Says what a device's memory held when an allocation failed.
#pragma once

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// `finding` is at the failed allocation. This adds the figures to its chain. Where other ranks had
// taken the memory, they become its culprits.
Memory ExplainMemory(const History& history, Finding& finding);

}  // namespace ranktape
