// What the hooks ask of CUDA for themselves.
//
// They ask the driver, which every job has. Unlike the runtime, it creates no context unasked and
// keeps no "last error" for the job to find. None of these calls waits, or disturbs a capture.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace ranktape::preload {

// The device of a context, by default the thread's. 0 if there is none.
int16_t DriverDevice(CUcontext context = nullptr);

// 0 if the driver does not say.
uint64_t DeviceCapacity(int device);

enum class Place { kUnknown, kPageable, kPinned, kDevice, kManaged };
Place PlaceOf(uint64_t address);

// The driver's number for the capture that `stream` is part of, plus one, or else 0.
uint64_t CaptureNumber(CUstream stream);

}  // namespace ranktape::preload
