// An address as a text that the supervisor can resolve; session.h gives the form.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ranktape::preload {

// Hooks may run on small stacks.
inline constexpr size_t kMaxNativeFrameBytes = 640;

// Returns its length. That is 0 for the preload's own code, and for code that is in no file.
size_t DescribeNativeFrame(uintptr_t address, char (&text)[kMaxNativeFrameBytes]);

}  // namespace ranktape::preload
