// Reports a call that the simulator lacks, so that a run which met one is never trusted.
#pragma once

namespace ranktape::sim {

// Prints `name` and appends it to $RANKTAPE_SIM_DIR/unsupported, once per process.
// The caller then returns its API's error.
void ReportUnsupported(const char* name);

}  // namespace ranktape::sim
