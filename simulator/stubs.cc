#include "simulator/stubs.h"

#include "simulator/cudart/api.h"
#include "simulator/device/unsupported.h"

namespace ranktape::sim {

int LackingInRuntime(const char* name) {
  ReportUnsupported(name);
  return Result(cudaErrorNotSupported);
}

int LackingInDriver(const char* name) {
  ReportUnsupported(name);
  return cudaErrorNotSupported;  // The driver gives it the same number.
}

int LackingInNccl(const char* name) {
  constexpr int kInvalidUsage = 5;
  ReportUnsupported(name);
  return kInvalidUsage;
}

int LackingInCublas(const char* name) {
  constexpr int kNotSupported = 15;
  if (ThisThread().muted) return 0;
  ReportUnsupported(name);
  return kNotSupported;
}

}  // namespace ranktape::sim
