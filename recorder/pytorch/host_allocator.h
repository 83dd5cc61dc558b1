// Lets an `oom` fault fail a CPU tensor, in a job whose ranks have no other kind.
#pragma once

namespace ranktape::pytorch {

// Hooks nothing unless such a fault is set. False if one is, and the allocator is unknown.
bool OfferHostTensors(bool on);

}  // namespace ranktape::pytorch
