// The hooks on the dynamic loader, for jobs that look their libraries up instead of linking them.
//
// dlopen and dlsym find their caller by the return address, for its RUNPATH and $ORIGIN and for
// RTLD_NEXT. So each hook ends in a tail call, and leaves whatever needs a frame to a function
// that is not inlined.

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

#include "recorder/preload/cuda/driver_hooks.h"
#include "recorder/preload/loader/libraries.h"
#include "recorder/preload/loader/python_path.h"
#include "recorder/preload/loader/real.h"
#include "recorder/preload/loader/routes.h"
#include "recorder/preload/profiler/plugin.h"
#include "recorder/preload/ranks.h"
#include "recorder/preload/ring_writer.h"
#include "recorder/preload/stacks/stacks.h"
#include "recorder/preload/stacks/unwinding.h"

namespace ranktape::preload {
namespace {

// The modules that the thread is loading prefer their own libraries to our hooks.
constinit thread_local bool binds_deeply __attribute__((tls_model("initial-exec"))) = false;

bool IsToBeMissing(const char* name) {
  const char* slash = std::strrchr(name, '/');
  return Recording() && HasFaults() &&
         After(slash != nullptr ? slash + 1 : name, "libnccl.so") != nullptr && BeforeLoadingNccl();
}

// Returns the name to open. A missing library gets the loader's own error.
__attribute__((noinline)) const char* BeforeOpening(const char* name, int flags) {
  const KeepErrno keep;
  SettleOpening();
  if (name == nullptr || (flags & RTLD_NOLOAD) != 0) return name;
  binds_deeply = (flags & RTLD_DEEPBIND) != 0;
  if (IsToBeMissing(name)) {
    NoteMissing(name);
    return "/proc/self/missing/libnccl.so.2";
  }
  if (session != nullptr) NoteOpening(name);
  return name;
}

// The program's libraries are relocated before us, and their IFUNC resolvers run meanwhile.
bool IsRelocated() {
  static const volatile void* const volatile self = &self;
  return self == &self;
}

struct Answer {
  void* address;
  bool is_final;  // Otherwise the caller's own look-up is the answer.
};

// The last thing that it asks the loader leaves dlerror as the job's own call would.
__attribute__((noinline)) Answer LookUp(void* handle, const char* name, const char* version,
                                        void* caller) {
  ForgetReals();
  const auto ask = [&](void* scope) {
    return version != nullptr ? REAL(dlvsym)(scope, name, version) : REAL(dlsym)(scope, name);
  };
  void* real = ask(handle);
  const KeepErrno keep;
  if (HasDeviceEvents() && IsProfilerTable(name) && handle != RTLD_DEFAULT)
    return {ProfilerTable(handle, name, real, caller), true};
  if (real != nullptr && real == OwnModule().Find(name)) {
    // The scope holds us, so it is the global one, and for RTLD_DEFAULT the caller's follows.
    real = FindFor(handle == RTLD_DEFAULT ? ModuleAt(caller) : Module(), name, version);
    if (real == nullptr) return {ask(RTLD_NEXT), true};
  }
  if (real == nullptr) return {nullptr, handle != RTLD_DEFAULT};
  const Module module = ModuleAt(real);
  NoteModule(module, true);
  // The program's own definition is one that stands in front of us.
  return {*module.path() != '\0' ? HookFor(name, real) : real, true};
}

// A library that asks for RTLD_NEXT stands between our hook and the real function. The program
// comes before us, and would find our exports.
__attribute__((noinline)) Answer LookUpNext(const char* name, void* caller) {
  const Module module = ModuleAt(caller);
  if (!module || *module.path() != '\0' || OwnModule().Find(name) == nullptr) return {};
  void* real = REAL(dlsym)(RTLD_NEXT, name);
  const KeepErrno keep;
  return {real != nullptr ? HookFor(name, real) : nullptr, true};
}

}  // namespace

RANKTAPE_HOOK void* dlopen(const char* name, int flags) noexcept {
  const auto real = REAL(dlopen);
  return real(BeforeOpening(name, flags), flags);
}

RANKTAPE_HOOK void* dlsym(void* handle, const char* name) noexcept {
  SettleOpening();
  if (IsDeviceName(name)) {
    const Answer answer =
        handle == RTLD_NEXT ? LookUpNext(name, CALLER) : LookUp(handle, name, nullptr, CALLER);
    if (answer.is_final) return answer.address;
  }
  return REAL(dlsym)(handle, name);
}

RANKTAPE_HOOK void* dlvsym(void* handle, const char* name, const char* version) noexcept {
  SettleOpening();
  if (IsDeviceName(name) && handle != RTLD_NEXT) {
    const Answer answer = LookUp(handle, name, version, CALLER);
    if (answer.is_final) return answer.address;
  }
  return REAL(dlvsym)(handle, name, version);
}

RANKTAPE_HOOK char* dlerror() noexcept {
  SettleOpening();
  return REAL(dlerror)();
}

RANKTAPE_HOOK int dlclose(void* handle) noexcept {
  SettleOpening();
  const int result = REAL(dlclose)(handle);
  ForgetReals();
  const NoFork no_fork;
  ForgetUnloadedDrivers();
  AfterClosingLibrary();
  return result;
}

// The start-up code of every module calls this profiling hook if anyone defines it: after the
// module is relocated, and before its constructors. That is the moment that a dlopen hook which
// ends in a tail call never sees.
RANKTAPE_HOOK void __gmon_start__() {
  const KeepErrno keep;
  ForgetReals();
  const Module module = ModuleAt(CALLER);
  NoteModule(module);
  NoteUnadaptedTorch(module);
  binds_deeply ? HookDeepImports(module) : RepairImports(module);
}

RANKTAPE_HOOK char* getenv(const char* name) noexcept {
  // That early, libc has no environment either.
  if (!IsRelocated()) return nullptr;
  if (After(name, "NCCL_") != nullptr) NoteNcclVariable(name, CALLER);
  char* value = REAL(getenv)(name);
  if (HasDeviceEvents() && Same(name, kProfilerVariable)) return ProfilerToLoad(value);
  return Same(name, "PYTHONPATH") ? PythonPath(value) : value;
}

}  // namespace ranktape::preload
