// Redirects calls inside libraries that are already loaded.
#pragma once

namespace ranktape::pytorch {

// Stores `value` in a vtable or offset table, which the loader may have made read-only.
bool PatchSlot(void** slot, void* value);

// The slot through which `library`, a handle from dlopen, calls `symbol`. Null if it has none.
void** FindImportSlot(void* library, const char* symbol);

}  // namespace ranktape::pytorch
