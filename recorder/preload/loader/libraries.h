// Records which NVIDIA libraries a process loaded or failed to find, and their versions. It also
// warns on the tape when the job uses NCCL in a way that the hooks cannot see, such as through a
// function that is newer than ranktape.
#pragma once

#include "recorder/preload/loader/modules.h"

namespace ranktape::preload {

// Records the module if it is NCCL, the CUDA runtime or the driver. `has_started` says that its
// constructors are known to have run.
void NoteModule(const Module& module, bool has_started = false);
// Does the same for all modules that were loaded before recording began, and checks their imports.
void NoteEarlierModules();
// Says that the job is about to call this function, so its library can now be asked for its
// version.
void NoteInUse(void* function);

// Says that the thread is about to dlopen this name. The hook never sees dlopen's result, so
// SettleOpening checks it later: when the thread next uses the loader, or when it exits the
// process.
void NoteOpening(const char* name);
void SettleOpening();
void NoteMissing(const char* name);

// Warns on the tape if `name` is an NCCL function that ranktape does not know. `real` is where the
// job found it, or null if the job only imports it.
void NoteEntryPoint(const char* name, void* real);
void NoteImport(const Module& module, const Module::Import& import);
// Says that the code at `caller` reads one of NCCL's environment variables, which is how a
// statically linked NCCL gives itself away.
void NoteNcclVariable(const char* name, void* caller);
// Whether the module has read such a variable inside one of our hooks.
bool IsHookedNccl(const Module& module);

// Records that something is missing from the tape. Each text is recorded only once.
void NoteGap(const char* text);

}  // namespace ranktape::preload
