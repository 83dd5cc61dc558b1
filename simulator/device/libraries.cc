#include "simulator/device/libraries.h"

#include <dlfcn.h>

namespace ranktape::sim {

std::string LibraryPath(const char* file_name) {
  static const char anchor = 0;
  Dl_info info{};
  const std::string self = dladdr(&anchor, &info) != 0 ? info.dli_fname : "";
  return self.substr(0, self.rfind('/') + 1) + file_name;
}

void* FindDriverFunction(const char* name) {
  static void* const driver = dlopen(LibraryPath("libcuda.so.1").c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (driver == nullptr) return nullptr;
  // Callers ask by the plain name for the current version of a function.
  void* function = dlsym(driver, (std::string(name) + "_v2").c_str());
  return function != nullptr ? function : dlsym(driver, name);
}

}  // namespace ranktape::sim
