// The names and descriptions of CUDA's error codes, for cudaGetErrorName, cudaGetErrorString and
// their twins in the simulated driver. The runtime and the driver number their errors alike.
#pragma once

namespace ranktape::sim {

const char* ErrorName(int error);

// For an error that jobs recognise by its message, such as "out of memory", this is CUDA's own
// wording. For any other, it is the name.
const char* ErrorText(int error);

}  // namespace ranktape::sim
