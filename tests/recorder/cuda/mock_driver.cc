// A driver from a later CUDA, with no GPU behind it. It lets NVIDIA's runtimes make their look-ups,
// and writes each to stdout.

#include <cuda.h>

#include <cstdio>
#include <string_view>

namespace {

constexpr int kLater = 99000;

CUresult Lacking() { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult Succeed() { return CUDA_SUCCESS; }
CUresult LaterFree() { return CUDA_ERROR_NOT_PERMITTED; }

CUresult Allocate(CUdeviceptr* address, size_t) {
  *address = 0x1000;
  return CUDA_SUCCESS;
}

CUresult Version(int* version) {
  *version = kLater;
  return CUDA_SUCCESS;
}

CUresult Find(const char* name, void** function, int version, cuuint64_t flags, void*) {
  const auto give = [&](std::string_view wanted, auto* found) {
    if (name == wanted) *function = reinterpret_cast<void*>(found);
  };
  std::printf("%s %d %d\n", name, version, static_cast<int>(flags));
  give(name, Lacking);
  give("cuGetProcAddress", Find);
  give("cuDriverGetVersion", Version);
  give("cuInit", Succeed);
  give("cuMemAlloc", Allocate);
  give("cuMemFree", version < kLater ? Succeed : LaterFree);
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" CUresult cuGetProcAddress(const char* name, void** function, int version,
                                     cuuint64_t flags, CUdriverProcAddressQueryResult* status) {
  if (status != nullptr) *status = CU_GET_PROC_ADDRESS_SUCCESS;
  return Find(name, function, version, flags, status);
}
