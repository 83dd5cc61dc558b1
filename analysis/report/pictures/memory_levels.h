// How much device memory a rank held, after each allocation and free.
#pragma once

#include <functional>

#include "tape/job/job.h"

namespace ranktape::pictures {

struct MemoryLevel {
  size_t index = 0;  // Of the action.
  Rank device = 0;   // The rank whose GPU it is.
  uint64_t live = 0;
  uint64_t taken = 0;    // With a framework's cache.
  uint64_t refused = 0;  // The size of an allocation that failed.
};

void ForEachMemoryLevel(const Job& job, Rank rank,
                        const std::function<void(const MemoryLevel&)>& visit);

}  // namespace ranktape::pictures
