// The native stack of the calling thread, as a stack on the tape.
//
// Unwinding takes microseconds, so each path is unwound once. Its entry notes where on the stack
// each return address lay. A later call from the same place, with the same stack pointer, only
// checks that they lie there still. Where one differs, that address leads to the next entry to try.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ranktape::preload {

// Deep enough to get out of a library's wrappers, or of templates that were not inlined.
inline constexpr size_t kFewNativeFrames = 8;
inline constexpr size_t kMaxNativeFrames = 32;

// The innermost `depth` frames, less the preload's own. `caller` is the hook's return address.
uint32_t NativeStack(void* caller, size_t depth);

// Call it after dlclose: another library may be loaded where that one was.
void AfterClosingLibrary();

}  // namespace ranktape::preload
