// Makes a Python interpreter in the job load ranktape's adapter (recorder/pytorch), without
// changing the PYTHONPATH that the job sees. The hook on getenv adds the adapter's folder to its
// answer only while the interpreter starts.
#pragma once

#include "recorder/preload/loader/modules.h"

namespace ranktape::preload {

// Returns what getenv should answer for PYTHONPATH, whose real value is `given`.
char* PythonPath(char* given);

// Warns on the tape if this module is PyTorch and the interpreter never asked for PYTHONPATH, as
// under `python -I`. The adapter is then missing.
void NoteUnadaptedTorch(const Module& module);

}  // namespace ranktape::preload
