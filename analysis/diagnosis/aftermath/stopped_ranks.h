// Tells the ranks that a job stopped on purpose from ranks that crashed.
//
// A trainer may start an inference server and send it SIGTERM at the end, and a driver may kill its
// workers once they are done. The tape shows that this was meant: one of the job's own processes
// sent the signal, no rank had failed or was left waiting, and the command exited with 0.
#pragma once

#include "analysis/load/recorded_run.h"

namespace ranktape {

// If that accounts for every rank that did not exit with 0, ends each where it was signalled, adds
// a notice that names them, and returns true. Otherwise it changes nothing.
//
// Some frameworks stop a worker by making it exit with an error code. That counts too, if the rank
// had raised nothing and had destroyed its communicators.
bool CutRanksStoppedByJob(RecordedRun& run);

}  // namespace ranktape
