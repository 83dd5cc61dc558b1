// The questions that the hooks themselves ask CUDA, such as which device is current.
//
// They ask the driver, which every job has. Unlike the runtime, the driver creates no context as a
// side effect, and keeps no "last error" that the job could notice. None of these calls waits, or
// disturbs a graph capture.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace ranktape::preload {

// Returns the device of a context, by default the thread's current one, or 0 if there is none.
int16_t DriverDevice(CUcontext context = nullptr);

// Returns the device's total memory in bytes, or 0 if the driver does not say.
uint64_t DeviceCapacity(int device);

// The kind of memory that an address points into.
enum class Place { kUnknown, kPageable, kPinned, kDevice, kManaged };
Place PlaceOf(uint64_t address);

// Returns 0 unless `stream` is being captured into a graph, and otherwise the capture's id plus
// one.
uint64_t CaptureNumber(CUstream stream);

}  // namespace ranktape::preload
