// Records the waits in PyTorch's key-value stores. Ranks meet there before their first NCCL call on
// a group, so that is where they wait for a rank that is late, and where they time out.
#pragma once

#include <string_view>

#include "tape/format/record.h"

namespace ranktape::pytorch {

// Hooks the blocking methods of TCPStore and FileStore. Returns whether it found any.
bool HookStores();

// How a wait failed, from the message of the store's exception.
GlooFailure ClassifyStoreError(std::string_view message);

// While this is on, the thread's waits are not recorded, since a wider one is.
void HideStoreWaits(bool on);

}  // namespace ranktape::pytorch
