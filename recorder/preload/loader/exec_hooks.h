// Hides the recorder's environment variables from this process. The hooks on exec and spawn add
// them again for each program that the process runs. shared/job_environment.h says why.
#pragma once

#include "recorder/shared/job_environment.h"

namespace ranktape::preload {

// The variables that were hidden. It is empty in a process that was started without them.
extern Additions additions;

// Called once as the process starts, after the session has been mapped.
void HideAdditions();

}  // namespace ranktape::preload
