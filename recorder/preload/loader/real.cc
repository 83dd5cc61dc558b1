#include "recorder/preload/loader/real.h"

#include <utility>

#include "recorder/preload/loader/libraries.h"
#include "recorder/preload/loader/modules.h"
#include "recorder/preload/loader/routes.h"

namespace ranktape::preload {

constinit thread_local const Route* route = nullptr;

namespace {

std::atomic<CachedReal*> changeable{nullptr};
std::atomic<unsigned> changes{0};

// A library that came in under an RTLD_LOCAL module, as NCCL does under PyTorch, is bound to our
// hooks and yet out of RTLD_NEXT's sight.
void* FindLoaded(const char* name) {
  void* found = nullptr;
  FindModule([&](const Module& module) {
    found = module.Find(name);
    if (found != nullptr && IsPermanent(module)) found = nullptr;
    return found != nullptr;
  });
  return found;
}

void* LookUp(CachedReal& cached, const char* name) {
  if (void* permanent = FindPermanent(name)) return cached.function = permanent;
  if (!cached.is_listed.exchange(true)) {
    cached.next = changeable;
    while (!changeable.compare_exchange_weak(cached.next, &cached)) {
    }
  }
  for (;;) {
    const unsigned before = changes;
    void* found = FindLoaded(name);
    cached.function = found;
    cached.is_missing = found == nullptr;
    if (changes == before) return found;
  }
}

}  // namespace

void* FindReal(const char* name) {
  void* permanent = FindPermanent(name);
  return permanent != nullptr ? permanent : FindLoaded(name);
}

void* ResolveSlowly(CachedReal& cached, const char* name) {
  if (route != nullptr && Same(route->name, name)) return std::exchange(route, nullptr)->real;
  if (void* function = cached.function; function != nullptr || cached.is_missing) return function;
  void* function = LookUp(cached, name);
  if (function != nullptr && (After(name, "cuda") != nullptr || IsNcclName(name)))
    NoteInUse(function);
  return function;
}

void ForgetReals() {
  ++changes;
  for (CachedReal* cached = changeable; cached != nullptr; cached = cached->next) {
    cached->is_missing = false;
    cached->function = nullptr;
  }
}

}  // namespace ranktape::preload
