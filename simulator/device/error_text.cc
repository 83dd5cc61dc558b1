#include "simulator/device/error_text.h"

#include <driver_types.h>

namespace ranktape::sim {

const char* ErrorName(int error) {
  static constexpr struct {
    int error;
    const char* name;
  } kNames[] = {
#include "cuda_error_names.inc"
  };
  for (const auto& entry : kNames) {
    if (entry.error == error) return entry.name;
  }
  return "unrecognized error code";
}

const char* ErrorText(int error) {
  switch (error) {
    case cudaSuccess:
      return "no error";
    case cudaErrorInvalidValue:
      return "invalid argument";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInitializationError:
      return "initialization error";
    case cudaErrorNoDevice:
      return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
      return "invalid device ordinal";
    case cudaErrorECCUncorrectable:
      return "uncorrectable ECC error encountered";
    case cudaErrorInvalidResourceHandle:
      return "invalid resource handle";
    case cudaErrorNotReady:
      return "device not ready";
    case cudaErrorIllegalAddress:
      return "an illegal memory access was encountered";
    case cudaErrorAssert:
      return "device-side assert triggered";
    case cudaErrorLaunchFailure:
      return "unspecified launch failure";
    case cudaErrorNotSupported:
      return "operation not supported";
    case cudaErrorUnknown:
      return "unknown error";
    default:
      return ErrorName(error);
  }
}

}  // namespace ranktape::sim
