// Marks the ranks that were never started, as when the job's size is 4 and its launcher starts 3.
//
// A rank that is not on the tape may have run on a host that was not recorded, and then nothing is
// known of it. But if no group that it belongs to ever came up, it never joined the job.
#pragma once

#include "analysis/load/recorded_run.h"

namespace ranktape {

// If all recorded ranks waited in vain to set up their first group, gives the others the end
// `busy`, so that the wait graph can blame them. Where the launcher said that it was starting fewer
// ranks, they are no gap in the tape either.
void MarkAbsentRanks(RecordedRun& run);

}  // namespace ranktape
