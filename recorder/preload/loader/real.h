// How a hook is exported, and how it reaches the function that it stands in front of.
#pragma once

#include <atomic>
#include <cerrno>

#define RANKTAPE_HOOK extern "C" __attribute__((visibility("default")))

// The next definition of `name`, with the type of its real declaration. Null if there is none.
// A hook evaluates this once for its own name, since that uses up the thread's route.
#define REAL(name)                                                                         \
  ([] {                                                                                    \
    static constinit ::ranktape::preload::CachedReal cached;                               \
    return reinterpret_cast<decltype(&name)>(::ranktape::preload::Resolve(cached, #name)); \
  }())

namespace ranktape::preload {

struct CachedReal {
  std::atomic<void*> function{nullptr};
  std::atomic<bool> is_missing{false};
  // In the list of those that loading or unloading a module can change.
  std::atomic<bool> is_listed{false};
  CachedReal* next = nullptr;
};

// Leads a hook to the function in another copy of its library. See routes.h.
struct Route {
  void* hook;
  std::atomic<void*> real;
  const char* name;
};
extern constinit thread_local const Route* route asm("ranktape_route")
    __attribute__((tls_model("initial-exec")));

// The definition in the first module after ours that has one, in whatever scope.
void* FindReal(const char* name);
[[gnu::cold]] void* ResolveSlowly(CachedReal& cached, const char* name);
// For when modules have come or gone.
void ForgetReals();

[[gnu::always_inline]] inline void* Resolve(CachedReal& cached, const char* name) {
  void* function = cached.function.load(std::memory_order_relaxed);
  return function != nullptr && route == nullptr ? function : ResolveSlowly(cached, name);
}

// The job must see the errno of its own call, never one of ours.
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
