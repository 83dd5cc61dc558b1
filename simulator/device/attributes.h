// The properties that a simulated GPU reports, through cudaGetDeviceProperties and the attribute
// queries of the runtime and the driver. They are those of an A100.
#pragma once

#include <driver_types.h>

namespace ranktape::sim {

cudaDeviceProp DeviceProperties(int device);

// `attribute` is a cudaDeviceAttr or a CUdevice_attribute, which are numbered alike. An attribute
// that the simulator does not list gives 0, which for a feature means that it is absent.
int DeviceAttribute(int device, int attribute);

}  // namespace ranktape::sim
