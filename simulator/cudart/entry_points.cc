// The CUDA runtime: looking up functions of the driver.

#include "simulator/cudart/api.h"
#include "simulator/device/libraries.h"

namespace ranktape::sim {
namespace {

cudaError_t Find(const char* name, void** function, cudaDriverEntryPointQueryResult* status) {
  if (name == nullptr || function == nullptr) return Result(cudaErrorInvalidValue);
  *function = FindDriverFunction(name);
  if (status != nullptr) {
    *status =
        *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  }
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long,
                                    cudaDriverEntryPointQueryResult* status) {
  return Find(name, function, status);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
  return Find(name, function, status);
}

}  // extern "C"
}  // namespace ranktape::sim
