// The CUDA runtime: the last error, and the names of errors.

#include <utility>

#include "simulator/cudart/api.h"
#include "simulator/device/error_text.h"

namespace ranktape::sim {
namespace {

cudaError_t OrSticky(cudaError_t last) {
  if (last != cudaSuccess || CheckProcess() != cudaSuccess) return last;
  return StickyError(ThisThread().device);
}

}  // namespace

extern "C" {

cudaError_t cudaGetLastError() {
  return OrSticky(std::exchange(ThisThread().last_error, cudaSuccess));
}

cudaError_t cudaPeekAtLastError() { return OrSticky(ThisThread().last_error); }
const char* cudaGetErrorName(cudaError_t error) { return ErrorName(error); }
const char* cudaGetErrorString(cudaError_t error) { return ErrorText(error); }

}  // extern "C"
}  // namespace ranktape::sim
