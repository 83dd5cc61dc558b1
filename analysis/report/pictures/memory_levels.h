// Adds up a rank's allocations and frees into its use of GPU memory over time. The page's memory
// charts and the Perfetto trace's counters are drawn from this.
#pragma once

#include <functional>

#include "tape/job/job.h"

namespace ranktape::pictures {

// The bytes that a rank holds on one GPU just after one allocation or free.
struct MemoryLevel {
  size_t index = 0;       // The index of that action in the rank's program.
  Rank device = 0;        // The GPU, named by the rank that it belongs to.
  uint64_t live = 0;      // Allocated and not yet freed.
  uint64_t reserved = 0;  // `live` plus what the framework's allocator keeps in its cache.
  uint64_t refused = 0;   // The size that was asked for, if the allocation failed.
};

// Calls `visit` in program order. It skips a free that failed or that matches no allocation.
void ForEachMemoryLevel(const Job& job, Rank rank,
                        const std::function<void(const MemoryLevel&)>& visit);

}  // namespace ranktape::pictures
