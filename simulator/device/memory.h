// Device, managed and pinned memory. All of it is host memory; this file remembers which is which.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

namespace ranktape::sim {

enum class MemoryKind { kDevice, kManaged, kPinned, kRegistered };

struct Allocation {
  std::byte* base;
  size_t bytes;
  MemoryKind kind;
  int device;
  unsigned flags = 0;
  bool pooled = false;   // From cudaMallocAsync.
  bool backing = false;  // From cuMemCreate: its pages can be mapped elsewhere too.
  bool mapped = false;   // From cuMemMap: the pages are another allocation's.

  bool Holds(const void* pointer, size_t length) const {
    return length <= bytes - (static_cast<const std::byte*>(pointer) - base);
  }
};

// Fills in `base` and returns it, or returns null if the memory does not fit. Only kDevice counts
// against the GPU's capacity.
void* Allocate(Allocation allocation);

// Records memory that the job owns, or a mapping. Returns false if it overlaps a known allocation.
bool Register(const Allocation& allocation);

// Forgets the allocation that starts at `base` and returns its bytes to the GPU. The pages stay
// mapped until the result is dropped, for the sake of work that is still queued.
std::shared_ptr<void> Release(void* base);
void ReleaseAll(int device);

// The allocation that contains `pointer`; none for pageable memory. A mapping includes those that
// follow it without a gap.
std::optional<Allocation> FindAllocation(const void* pointer);

uint64_t FreeBytes(int device);
uint64_t PooledBytes(int device);

}  // namespace ranktape::sim
