#include "recorder/preload/cuda/driver_queries.h"

#include "recorder/preload/loader/real.h"
#include "recorder/preload/ring_writer.h"

// Drivers export these whichever of them the toolkit declares.
#undef cuStreamGetCaptureInfo
extern "C" {
CUresult cuStreamGetCaptureInfo(CUstream, CUstreamCaptureStatus*, cuuint64_t*);
CUresult cuCtxGetDevice_v2(CUdevice*, CUcontext);  // NOLINT(readability-redundant-declaration)
}

namespace ranktape::preload {
namespace {

template <typename Function, typename... Arguments>
bool Ask(Function function, Arguments... arguments) {
  const KeepErrno keep;
  return function != nullptr && Muted(function, arguments...) == CUDA_SUCCESS;
}

}  // namespace

int16_t DriverDevice(CUcontext context) {
  CUdevice device = 0;
  const bool known = context == nullptr ? Ask(REAL(cuCtxGetDevice), &device)
                                        : Ask(REAL(cuCtxGetDevice_v2), &device, context);
  return static_cast<int16_t>(known ? device : 0);
}

uint64_t DeviceCapacity(int device) {
  size_t bytes = 0;
  return Ask(REAL(cuDeviceTotalMem_v2), &bytes, device) ? bytes : 0;
}

Place PlaceOf(uint64_t address) {
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  unsigned type = 0;
  unsigned is_managed = 0;
  void* values[] = {&type, &is_managed};
  if (!Ask(REAL(cuPointerGetAttributes), 2U, names, values, CUdeviceptr{address}))
    return Place::kUnknown;
  if (is_managed != 0) return Place::kManaged;
  if (type == 0) return Place::kPageable;
  return type == CU_MEMORYTYPE_HOST ? Place::kPinned : Place::kDevice;
}

uint64_t CaptureNumber(CUstream stream) {
  // The legacy stream cannot be captured, and asking about it during a capture is an error.
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return 0;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t number = 0;
  const bool known = Ask(REAL(cuStreamGetCaptureInfo), stream, &status, &number);
  return known && status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? number + 1 : 0;
}

}  // namespace ranktape::preload
