// Hides the recorder's variables from this process, and gives them to each program that it runs.
// recorder/job_environment.h says why.
#pragma once

namespace ranktape::preload {

// Called once as the process starts, after the session has been mapped.
void HideAdditions();

}  // namespace ranktape::preload
