// The identity of a new communicator, from only what all of its ranks know.
#pragma once

#include <cstdint>
#include <span>

#include "recorder/preload/nccl/communicators.h"

namespace ranktape::preload {

// Each of these counts the communicator as made.
uint64_t IdentityOfInit(const ncclUniqueId& id, int size, int16_t device);
uint64_t IdentityOfInitAll();
uint64_t IdentityOfSplit(Communicator& parent, int color);
uint64_t IdentityOfShrink(const Communicator& parent, std::span<const int> excluded);

// Ranks that join a growing communicator hold only its id, and those that were there only its
// parent. The one rank that holds both ties the two identities together.
uint64_t IdentityOfGrow(const Communicator& parent, int size);
uint64_t IdentityOfJoining(const ncclUniqueId& id);
void TieIdentities(uint64_t of_grow, uint64_t of_joining, int16_t device);

}  // namespace ranktape::preload
