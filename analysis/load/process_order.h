// Puts into the programs what the starts and ends of their processes say of their order.
#pragma once

#include "analysis/load/claims.h"

namespace ranktape {

// Adds `post` and `await` for each fork and each wait for a child, where files could tell the
// difference.
void OrderProcesses(const Processes& processes, Job& job);

}  // namespace ranktape
