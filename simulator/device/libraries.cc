#include "simulator/device/libraries.h"

#include <dlfcn.h>

#include <algorithm>
#include <string_view>

namespace ranktape::sim {

std::string LibraryPath(const char* file_name) {
  static const char anchor = 0;
  Dl_info info{};
  const std::string self = dladdr(&anchor, &info) != 0 ? info.dli_fname : "";
  return self.substr(0, self.rfind('/') + 1) + file_name;
}

void* LoadDriver() { return dlopen(LibraryPath("libcuda.so.1").c_str(), RTLD_LAZY | RTLD_LOCAL); }

void* FindDriverFunction(const char* name, int version, bool per_thread) {
  // Each change of a function's signature gives its symbol the next suffix.
  static constexpr struct {
    std::string_view name;
    int since;
  } kSignatures[] = {
#include "driver_versions.inc"
  };
  const auto count = std::ranges::count_if(kSignatures, [&](const auto& signature) {
    return signature.name == name && signature.since <= version;
  });
  static void* const driver = LoadDriver();
  if (driver == nullptr || count == 0) return nullptr;
  const std::string symbol = name + (count > 1 ? "_v" + std::to_string(count) : "");
  // A real driver knows its own functions, so a tool that stands in front of dlsym sees nothing.
  static const auto find = reinterpret_cast<decltype(&dlsym)>(dlsym(RTLD_NEXT, "dlsym"));
  for (const char* suffix : {"_ptsz", "_ptds"}) {
    if (void* twin = per_thread ? find(driver, (symbol + suffix).c_str()) : nullptr) return twin;
  }
  return find(driver, symbol.c_str());
}

}  // namespace ranktape::sim
