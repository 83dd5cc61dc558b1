// Makes sure that each module still reaches the same copy of CUDA or NCCL as it would without
// ranktape.
//
// A process may hold two copies of a library, such as the runtimes of CUDA 12 and 13, and a handle
// from one must not be passed to the other. Our exported hook calls the copy that was loaded first.
// A module that uses another copy is given a small stub instead, which stores a Route (real.h) on
// the thread and then jumps to the same hook.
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

// The job has looked up `name` and found it at `real`. Returns a hook that calls `real`, or `real`
// itself if that function has no hook.
void* HookFor(const char* name, void* real);

// Returns the definition that `user` would be bound to if we did not export the name, or null. It
// may change dlerror's state.
void* FindFor(const Module& user, const char* name, const char* version);

// Undoes the side effects of our exports on a newly loaded module. A weak reference to a function
// that its library lacks becomes null again, and a call that was meant for a second copy goes
// there.
void RepairImports(const Module& module);
// Installs the hooks in a new module that was loaded with RTLD_DEEPBIND, which bypasses LD_PRELOAD.
void HookDeepImports(const Module& module);

}  // namespace ranktape::preload
