// What a simulated GPU says about itself: the figures of an A100.
#pragma once

#include <driver_types.h>

namespace ranktape::sim {

cudaDeviceProp DeviceProperties(int device);

// The runtime and the driver number their attributes alike. Features not listed are absent: 0.
int DeviceAttribute(int device, int attribute);

}  // namespace ranktape::sim
