// Redirects calls inside libraries that are already loaded, by overwriting a function pointer in a
// vtable or in a library's import table. The adapter hooks PyTorch this way, because LD_PRELOAD
// cannot intercept a virtual call, or one library's calls alone.
#pragma once

#include <dlfcn.h>

#include <string>
#include <string_view>
#include <vector>

namespace ranktape::pytorch {

// A handle as from dlopen, or null if the process has not loaded that library.
inline void* LoadedLibrary(const char* name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD); }

template <typename Function>
bool FindFunction(void* library, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, symbol));
  return function != nullptr;
}

// Stores `value` in a vtable or offset table, which the loader may have made read-only.
bool PatchSlot(void** slot, void* value);

template <typename Function>
bool HookSlot(void** slot, Function* hook, Function*& original) {
  original = reinterpret_cast<Function*>(*slot);
  return PatchSlot(slot, reinterpret_cast<void*>(hook));
}

// The slot through which `library` calls `symbol`. Null if it has none.
void** FindImportSlot(void* library, const char* symbol);

// Makes `library` call `hook` in place of `symbol`.
template <typename Function>
bool HookImport(void* library, const char* symbol, Function* hook, Function*& original) {
  // The slot itself may still point at the lazy binder, which would overwrite the hook.
  if (!FindFunction(RTLD_DEFAULT, symbol, original) && !FindFunction(library, symbol, original)) {
    return false;
  }
  void** slot = FindImportSlot(library, symbol);
  return slot != nullptr && PatchSlot(slot, reinterpret_cast<void*>(hook));
}

struct VirtualFunction {
  void** slot;
  // Such as "c10d::Work::abort()". Empty unless the vtable's own library exports it.
  std::string signature;
};
struct Vtable {
  std::string_view symbol;
  std::vector<VirtualFunction> functions;
};
// Lists the vtable that `address` lies in. The result is empty unless that vtable is exported.
Vtable VtableAround(const void* address);

}  // namespace ranktape::pytorch
