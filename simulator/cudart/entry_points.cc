// The CUDA runtime: looking up functions of the driver.

#include "simulator/cudart/api.h"
#include "simulator/device/libraries.h"

namespace ranktape::sim {
namespace {

// `stream` is what stream 0 means if the flags leave that open.
cudaError_t Find(const char* name, void** function, unsigned version, unsigned long long flags,
                 cudaDriverEntryPointQueryResult* status, cudaStream_t stream) {
  if (name == nullptr || function == nullptr || flags > cudaEnablePerThreadDefaultStream) {
    return Result(cudaErrorInvalidValue);
  }
  const bool per_thread = flags == cudaEnableDefault ? stream == cudaStreamPerThread
                                                     : flags == cudaEnablePerThreadDefaultStream;
  *function = FindDriverFunction(name, static_cast<int>(version), per_thread);
  Store(status,
        *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound);
  return cudaSuccess;
}

}  // namespace

#define RANKTAPE_SIM_LOOK_UPS(suffix, stream)                                        \
  extern "C" cudaError_t cudaGetDriverEntryPoint##suffix(                            \
      const char* name, void** function, unsigned long long flags,                   \
      cudaDriverEntryPointQueryResult* status) {                                     \
    return Find(name, function, CUDART_VERSION, flags, status, stream);              \
  }                                                                                  \
  extern "C" cudaError_t cudaGetDriverEntryPointByVersion##suffix(                   \
      const char* name, void** function, unsigned version, unsigned long long flags, \
      cudaDriverEntryPointQueryResult* status) {                                     \
    return Find(name, function, version, flags, status, stream);                     \
  }

RANKTAPE_SIM_LOOK_UPS(, cudaStreamLegacy)
RANKTAPE_SIM_LOOK_UPS(_ptsz, cudaStreamPerThread)

}  // namespace ranktape::sim
