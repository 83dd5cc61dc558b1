// The basics of a hook. The preload library exports a function with the same name as one in libc,
// CUDA or NCCL, so the job calls ours. RANKTAPE_HOOK marks such an export, and REAL(name) finds the
// real function for it to call.
#pragma once

#include <atomic>
#include <cerrno>

#define RANKTAPE_HOOK extern "C" __attribute__((visibility("default")))

// The next definition of `name` after ours, with the type of its declaration, or null if there is
// none. A hook must evaluate this only once for its own name, because that clears `route`.
#define REAL(name)                                                                         \
  ([] {                                                                                    \
    static constinit ::ranktape::preload::CachedReal cached;                               \
    return reinterpret_cast<decltype(&name)>(::ranktape::preload::Resolve(cached, #name)); \
  }())

namespace ranktape::preload {

struct CachedReal {
  std::atomic<void*> function{nullptr};
  std::atomic<bool> is_missing{false};
  // Whether it is in the list that ForgetReals resets.
  std::atomic<bool> is_listed{false};
  CachedReal* next = nullptr;
};

// Tells the next hook on this thread to call another copy of its library. See routes.h.
struct Route {
  void* hook;
  std::atomic<void*> real;
  const char* name;
};
extern constinit thread_local const Route* route asm("ranktape_route")
    __attribute__((tls_model("initial-exec")));

// Returns the definition in the first module after ours that has one, even under RTLD_LOCAL.
void* FindReal(const char* name);
[[gnu::cold]] void* ResolveSlowly(CachedReal& cached, const char* name);
// Drops the cached look-ups. Call it when a module has been loaded or unloaded.
void ForgetReals();

[[gnu::always_inline]] inline void* Resolve(CachedReal& cached, const char* name) {
  void* function = cached.function.load(std::memory_order_relaxed);
  return function != nullptr && route == nullptr ? function : ResolveSlowly(cached, name);
}

// Restores errno at the end of a scope. The job must see the errno of its own call, never ours.
class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }
  int value() const { return saved_; }

 private:
  int saved_ = errno;
};

}  // namespace ranktape::preload
