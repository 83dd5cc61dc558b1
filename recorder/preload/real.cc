#include "recorder/preload/real.h"

#include <dlfcn.h>

#include <cstring>

namespace ranktape::preload {

void* FindReal(const char* name) {
  const KeepErrno keep;
  if (void* next = dlsym(RTLD_NEXT, name)) return next;
  // A library that came in under an RTLD_LOCAL module, as NCCL does under PyTorch, is bound to our
  // hooks and yet out of RTLD_NEXT's sight.
  constexpr const char* kNccl[] = {"libnccl.so.2", "libnccl.so", nullptr};
  constexpr const char* kCuda[] = {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0",
                                   "libcudart.so", nullptr};
  for (const char* const* library = std::strncmp(name, "nccl", 4) == 0 ? kNccl : kCuda;
       *library != nullptr; ++library) {
    void* handle = dlopen(*library, RTLD_NOLOAD | RTLD_LAZY);
    if (void* found = handle != nullptr ? dlsym(handle, name) : nullptr) return found;
  }
  return nullptr;
}

}  // namespace ranktape::preload
