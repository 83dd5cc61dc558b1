// Puts the Python adapter on an interpreter's path, without changing the job's PYTHONPATH.
#pragma once

#include "recorder/preload/loader/modules.h"

namespace ranktape::preload {

// What getenv answers for PYTHONPATH, whose value is `given`. Only an interpreter that is starting
// gets the adapter's folder added, and the environment itself stays as the job made it.
char* PythonPath(char* given);

// Says so if this module is PyTorch, in an interpreter that never asked.
void NoteUnadaptedTorch(const Module& module);

}  // namespace ranktape::preload
