// Records the collectives, sends and receives of Gloo process groups, through shared/gloo_calls.h.
// It hooks the methods in the vtable of ProcessGroupGloo, so it also sees callers in C++, such as
// DDP's reducer. ranktape_torch/gloo.py calls the functions here as groups are created.
#pragma once

#include <array>
#include <cstdint>

#include "tape/format/operations.h"

namespace ranktape::pytorch {

// The byte offsets of fields in c10d's option structs, such as AllreduceOptions. They differ
// between releases, so `layouts.py` measures them.
struct OptionsLayout {
  int reduction;
  // These are indexed by operation, and negative where its options have no such field.
  std::array<int, kOperations.size()> root;
  std::array<int, kOperations.size()> is_async;
};

// These need the GIL.

// Installs the hooks. Returns false if this PyTorch is not as they expect.
bool HookGloo(const OptionsLayout& layout);
// Starts recording a group's calls under `identity`. `holder` is the address at which a Python
// object should keep its pointer to a ProcessGroupGloo. Returns false if there is none.
bool WatchGlooGroup(uintptr_t holder, uint64_t identity, int size);
bool IsWatchedGlooGroup(uintptr_t holder);
// Passes the group to SetSingletonGroup in faults.h.
void UseAsSingletonGroup(uintptr_t holder);

}  // namespace ranktape::pytorch
