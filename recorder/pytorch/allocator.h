// Records the tensors of PyTorch's CUDA caching allocator, and makes one fail when a fault says so.
#pragma once

namespace ranktape::pytorch {

// Hooks the allocator, without touching CUDA. False if it is not the one that the hooks know.
bool HookAllocator();

// A job may swap the allocator or turn its cache off until CUDA starts. Whether tensors are still
// recorded; if not, device allocations stand for themselves again.
bool ConfirmAllocator(bool caches);

}  // namespace ranktape::pytorch
