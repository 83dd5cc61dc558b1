// Hides the recorder's variables from this process, and gives them to each program that it runs.
// recorder/shared/job_environment.h says why.
#pragma once

#include "recorder/shared/job_environment.h"

namespace ranktape::preload {

// Empty in a process that was started without them.
extern Additions additions;

// Called once as the process starts, after the session has been mapped.
void HideAdditions();

}  // namespace ranktape::preload
