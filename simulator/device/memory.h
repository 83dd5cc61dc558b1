// The simulator's device, managed and pinned memory. All of it is ordinary host memory. This file
// allocates it and remembers which range is of which kind, so that the simulator can answer
// questions about a pointer, check the bounds of a buffer, and run out of GPU memory.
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
  bool backing = false;  // From cuMemCreate. Its pages can be mapped at other addresses too.
  bool mapped = false;   // From cuMemMap. Its pages belong to another allocation.

  // Whether `length` bytes from `pointer`, which must lie in the allocation, stay inside it.
  bool Holds(const void* pointer, size_t length) const {
    return length <= bytes - (static_cast<const std::byte*>(pointer) - base);
  }
};

// Allocates memory as described, apart from `base`. Returns its address, or null if it does not
// fit. Only kDevice counts against the GPU's capacity.
void* Allocate(Allocation allocation);

// Notes a range that was not allocated here: the job's own memory, or a mapping. Returns false if
// it overlaps a known allocation.
bool Register(const Allocation& allocation);

// Forgets the allocation that starts at `base`, and gives its bytes back to the GPU. Its pages stay
// mapped until the returned pointer is dropped, so that work which is still queued can use them.
std::shared_ptr<void> Release(void* base);
void ReleaseAll(int device);

// The allocation that contains `pointer`, or nothing for ordinary pageable memory. Mappings that
// follow each other without a gap are returned as one.
std::optional<Allocation> FindAllocation(const void* pointer);

uint64_t FreeBytes(int device);
uint64_t PooledBytes(int device);

}  // namespace ranktape::sim
