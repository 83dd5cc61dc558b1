// Takes the native stack of the calling thread, quickly enough to do so on every hooked call.
//
// Unwinding takes microseconds, so each call path is unwound only once and then cached. The cache
// entry notes where on the stack each return address lay. A later call from the same place, with
// the same stack pointer, only checks that those addresses are still there. If one differs, that
// address selects the next entry to try.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ranktape::preload {

// Deep enough to get out of a library's wrappers, or of templates that were not inlined.
inline constexpr size_t kFewNativeFrames = 8;
inline constexpr size_t kMaxNativeFrames = 32;

// Returns the id of the innermost `depth` frames, without the preload library's own. `caller` is
// the hook's return address.
uint32_t NativeStack(void* caller, size_t depth);

// Call this after dlclose, because another library may be loaded at the same addresses.
void AfterClosingLibrary();

}  // namespace ranktape::preload
