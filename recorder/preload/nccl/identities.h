// Computes an identity for a new NCCL communicator that is equal on all of its ranks. The analysis
// uses it to pair up the ranks' calls, since their handles differ.
//
// The ranks cannot exchange anything for this, so it is a hash of what they all know already: for
// example the ncclUniqueId, or the parent's identity with the split's number and color.
#pragma once

#include <cstdint>
#include <span>

#include "recorder/preload/nccl/communicators.h"

namespace ranktape::preload {

// Each of these also counts the communicator as created, so call it once for each.
uint64_t IdentityOfInit(const ncclUniqueId& id, int size, int16_t device);
uint64_t IdentityOfInitAll();
uint64_t IdentityOfSplit(Communicator& parent, int color);
uint64_t IdentityOfShrink(const Communicator& parent, std::span<const int> excluded);

// With ncclCommGrow, the joining ranks know only the new id, and the older ranks know only the
// parent, so they compute different identities. The one rank that knows both calls TieIdentities,
// which records that the two are the same.
uint64_t IdentityOfGrow(const Communicator& parent, int size);
uint64_t IdentityOfJoining(const ncclUniqueId& id);
void TieIdentities(uint64_t of_grow, uint64_t of_joining, int16_t device);

}  // namespace ranktape::preload
