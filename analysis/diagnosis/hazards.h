// What did not fail in a run, and can under another timing.
#pragma once

#include <vector>

#include "analysis/diagnosis/files/ordering.h"

namespace ranktape {

// Files that are read, removed or published with nothing to order that against their writing.
// Each place in the program is named once.
std::vector<Hazard> FindFileHazards(const Job& job, const FileUses& files, Ordering& ordering);

// Orders of calls that work only if sends are eager, or threads are lucky.
std::vector<Hazard> FindCallHazards(const Job& job);

}  // namespace ranktape
