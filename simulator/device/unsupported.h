// Reports that the job called a function which the simulator does not implement. The supervisor
// puts the report on the tape, and the run's outcome is then `unknown`. So a gap in the simulator
// is never mistaken for a bug in the job, or for a pass.
#pragma once

namespace ranktape::sim {

// Prints `name` and appends it to $RANKTAPE_SIM_DIR/unsupported, the first time that the process
// reports it. The caller should then return an error of its API.
void ReportUnsupported(const char* name);

}  // namespace ranktape::sim
