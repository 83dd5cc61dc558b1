// Records the calls of ProcessGroupGloo, from hooks in its vtable. They see C++ callers such as
// DDP's reducer too.
#pragma once

#include <array>
#include <cstdint>

#include "tape/format/operations.h"

namespace ranktape::pytorch {

// Byte offsets in c10d's options, which `layouts.py` measures.
struct OptionsLayout {
  int reduction;
  // These are indexed by operation, and negative where its options have no such field.
  std::array<int, kOperations.size()> root;
  std::array<int, kOperations.size()> is_async;
};

// These need the GIL.

// False if this PyTorch is not as the hooks expect.
bool HookGloo(const OptionsLayout& layout);
// `holder` is the address at which a Python object should keep its pointer to a ProcessGroupGloo.
// False if there is none.
bool WatchGlooGroup(uintptr_t holder, uint64_t identity, int size);
bool IsWatchedGlooGroup(uintptr_t holder);
// See gloo_faults.h.
void UseAsLoneGroup(uintptr_t holder);

}  // namespace ranktape::pytorch
