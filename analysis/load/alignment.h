// The ranks of a tape without its beginning start at different calls. This lines them up.
#pragma once

#include "tape/job/history.h"

namespace ranktape {

// On each channel, leaves out of every member the calls that any member lacks. What remains is a
// part of each program in its own order, so it blocks nowhere that the whole did not.
// Returns false if the ranks are too far apart for their calls to be paired.
bool AlignRanks(History& history);

}  // namespace ranktape
