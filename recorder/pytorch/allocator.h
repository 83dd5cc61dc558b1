// Hooks PyTorch's CUDA caching allocator, to record each tensor and to make one fail when a fault
// says so. The preload library alone would see only the large segments that the allocator gets from
// cudaMalloc.
#pragma once

namespace ranktape::pytorch {

// Installs the hooks, without starting CUDA. Returns false if the allocator is not a known one.
bool HookAllocator();

// Call this when CUDA starts, because until then a job may swap the allocator or turn its cache
// off. Returns whether tensors are still recorded. If not, the device allocations stand in for
// them.
bool ConfirmAllocator(bool caches);

}  // namespace ranktape::pytorch
