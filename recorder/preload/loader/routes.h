// Which definition of a CUDA or NCCL function a module would get without us, and a hook for it.
//
// A process may hold two copies of a library, such as the runtimes of CUDA 12 and 13, whose
// handles must not cross. An exported hook calls the copy that was loaded first. A user of another
// copy gets a few instructions that put a Route on the thread and then jump to the same hook.
#pragma once

#include "recorder/preload/loader/modules.h"

namespace ranktape::preload {

inline bool IsNcclName(const char* name) { return After(name, "nccl") != nullptr; }
inline bool IsDriverName(const char* name) {
  return After(name, "cu") != nullptr && name[2] >= 'A' && name[2] <= 'Z';
}
inline bool IsDeviceName(const char* name) {
  return IsNcclName(name) || After(name, "cuda") != nullptr || IsDriverName(name);
}

// What to hand out for `name`, which the job found at `real`: a hook that calls it, or else `real`.
void* HookFor(const char* name, void* real);

// The definition that `user` would be bound to if we did not export the name, or null.
// It may change dlerror's state.
void* FindFor(const Module& user, const char* name, const char* version);

// Undoes what our exports did to a new module: a weak reference to a function that its library
// lacks is null again, and a call into a second copy goes there.
void MendImports(const Module& module);
// Puts the hooks in front of a new module that was loaded with RTLD_DEEPBIND, and so passed them
// by.
void HookDeepImports(const Module& module);

}  // namespace ranktape::preload
