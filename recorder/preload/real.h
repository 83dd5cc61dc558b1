// How a hook is exported, and how it reaches the function that it stands in front of.
#pragma once

#include <atomic>
#include <cerrno>

#define RANKTAPE_HOOK extern "C" __attribute__((visibility("default")))

// The next definition of `name`, with the type of its real declaration. Null if there is none.
#define REAL(name)                                                                         \
  ([] {                                                                                    \
    static std::atomic<void*> cached{nullptr};                                             \
    return reinterpret_cast<decltype(&name)>(::ranktape::preload::Resolve(cached, #name)); \
  }())

namespace ranktape::preload {

void* FindReal(const char* name);

inline void* Resolve(std::atomic<void*>& cached, const char* name) {
  void* function = cached.load(std::memory_order_relaxed);
  if (function == nullptr) cached.store(function = FindReal(name), std::memory_order_relaxed);
  return function;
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
