// CUDA's errors in words. The runtime and the driver number them alike.
#pragma once

namespace ranktape::sim {

const char* ErrorName(int error);

// CUDA's own wording for the errors that jobs look for in messages; otherwise the name.
const char* ErrorText(int error);

}  // namespace ranktape::sim
