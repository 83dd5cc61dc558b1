// The figures of a GPU at the moment when an allocation on it failed. memory.h works them out, and
// a verdict shows them as `memory`. All sizes are in bytes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tape/job/action.h"

namespace ranktape {

struct Memory {
  // The live allocations that one rank made from one line.
  struct Holder {
    std::string site;  // Empty if unknown.
    Rank rank = 0;
    uint64_t bytes = 0;
    uint64_t count = 0;
  };
  std::string kind;  // exhaustion, fragmentation, growth, other-rank, injected or unknown
  Rank device = 0;   // The rank that the GPU belongs to.
  uint64_t request = 0;
  uint64_t capacity = 0;        // 0 if unknown.
  uint64_t live = 0;            // In use by the rank `device`.
  uint64_t cached = 0;          // Reserved by that rank's caching allocator, and not in use.
  uint64_t others = 0;          // Taken on this GPU by other ranks.
  std::vector<Holder> holders;  // The few largest, with the largest first.
};

}  // namespace ranktape
