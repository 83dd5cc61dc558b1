// Hooks PyTorch's CPU allocator, so that an `oom` fault can fail a CPU tensor. This is for jobs
// that run on Gloo alone and have no GPU tensors.
#pragma once

namespace ranktape::pytorch {

// Turns that on or off. Nothing is hooked unless a memory fault is set. Returns false if one is set
// and this PyTorch's allocator is not a known one.
bool OfferCpuTensors(bool on);

}  // namespace ranktape::pytorch
