// Describes a native return address as a module and an offset. The supervisor later turns that text
// into a source line, so the job does no symbol look-ups. kNativeFrame in shared/session.h gives
// the form.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ranktape::preload {

// Hooks may run on small stacks.
inline constexpr size_t kMaxNativeFrameBytes = 640;

// Writes the text and returns its length. That is 0 for the preload library's own code, and for
// code that belongs to no file.
size_t DescribeNativeFrame(uintptr_t address, char (&text)[kMaxNativeFrameBytes]);

}  // namespace ranktape::preload
