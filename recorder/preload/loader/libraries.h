// What the tape says about NVIDIA's libraries: which were loaded or not found, and what of NCCL
// the hooks cannot see.
#pragma once

#include "recorder/preload/loader/modules.h"

namespace ranktape::preload {

// Records a module that is NCCL, the CUDA runtime or the driver. `has_started`: its constructors
// are known to have run.
void NoteModule(const Module& module, bool has_started = false);
// The same for all that were loaded before the journal opened, and what they import.
void NoteEarlierModules();
// The job is about to call this function, so its library can now be asked its version.
void NoteInUse(void* function);

// The thread is about to dlopen this name. The hook cannot wait for the result, so that is looked
// at by SettleOpening, the next time that the thread uses the loader or when it exits the process.
void NoteOpening(const char* name);
void SettleOpening();
void NoteMissing(const char* name);

// Says so if `name` is an entry point of NCCL's that ranktape has not heard of. It was found at
// `real`, or with null it is only imported.
void NoteEntryPoint(const char* name, void* real);
void NoteImport(const Module& module, const Module::Import& import);
// The code at `caller` reads one of NCCL's environment variables.
void NoteNcclVariable(const char* name, void* caller);

// Each text goes on the tape once.
void NoteGap(const char* text);

}  // namespace ranktape::preload
