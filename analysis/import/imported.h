// The last step of importing: makes a History of what other tools' files show, so that they are
// diagnosed and replayed by the same code as a recorded tape.
//
// It settles who is in each group (members.h) and lines up the ranks' calls (alignment.h). Then it
// writes a program for each rank, and supplies what no such file records: streams, the set-up of
// groups, and a final wait on a rank that has unfinished calls. What the files lack becomes gaps.
#pragma once

#include "analysis/import/evidence.h"
#include "tape/job/history.h"

namespace ranktape {

History HistoryFrom(Evidence evidence);

}  // namespace ranktape
