// The ranks of a tape without its beginning start at different calls. This lines them up.
#pragma once

#include "analysis/history.h"

namespace ranktape {

// On each channel, leaves out of every member the calls that any member lacks. What remains is a
// part of each program in its own order, so it blocks nowhere that the whole did not.
void AlignRanks(History& history);

}  // namespace ranktape
