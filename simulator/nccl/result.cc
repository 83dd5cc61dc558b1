#include "simulator/nccl/result.h"

#include <strings.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "simulator/device/context.h"
#include "simulator/device/error_text.h"

namespace ranktape::sim {
namespace {

std::mutex mutex;
char last_error[512];

}  // namespace

ncclResult_t Fail(ncclResult_t result, const char* format, ...) {
  const std::lock_guard lock(mutex);
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(last_error, sizeof last_error, format, arguments);
  va_end(arguments);
  const char* level = std::getenv("NCCL_DEBUG");
  if (level != nullptr && *level != '\0' && strcasecmp(level, "VERSION") != 0) {
    std::fprintf(stderr, "ranktape simulator: NCCL WARN %s\n", last_error);
  }
  return result;
}

ncclResult_t CheckCuda() {
  const cudaError_t error = EnterContext();
  if (error == cudaSuccess) return ncclSuccess;
  return Fail(ncclUnhandledCudaError, "Cuda failure '%s'", ErrorText(error));
}

extern "C" {

const char* ncclGetLastError(ncclComm_t) { return last_error; }

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess:
      return "no error";
    case ncclUnhandledCudaError:
      return "unhandled cuda error (run with NCCL_DEBUG=INFO for details)";
    case ncclSystemError:
      return "unhandled system error (run with NCCL_DEBUG=INFO for details)";
    case ncclInternalError:
      return "internal error - please report this issue to the NCCL developers";
    case ncclInvalidArgument:
      return "invalid argument (run with NCCL_DEBUG=WARN for details)";
    case ncclInvalidUsage:
      return "invalid usage (run with NCCL_DEBUG=WARN for details)";
    case ncclRemoteError:
      return "remote process exited or there was a network error";
    case ncclInProgress:
      return "NCCL operation in progress";
    default:
      return "unknown result code";
  }
}

}  // extern "C"
}  // namespace ranktape::sim
