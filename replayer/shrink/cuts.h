// The two ways in which `ranktape shrink` makes a job smaller: removing ranks, and removing
// actions. Each leaves a job that is still valid as a text tape. Each also adjusts the faults'
// ranks and positions, so that they still strike the same place.
#pragma once

#include <functional>
#include <vector>

#include "faults/fault.h"
#include "tape/job/job.h"

namespace ranktape {

// A job with its faults: the thing that is being shrunk.
struct Case {
  Job job;
  std::vector<Fault> faults;
  std::vector<Rank> origins;  // For each rank, its number in the original job.
};

// What becomes of a send or receive whose other end is on a removed rank.
enum class Orphans : uint8_t {
  kDropped,  // It is removed too.
  kBridged,  // It goes to the next remaining member in that direction: a shorter pipeline.
  kWrapped,  // The same, but the first member follows the last: a shorter ring.
};

// Keeps the ranks for which `kept` is true, and numbers them anew from 0. The helpers of a removed
// rank are removed with it.
Case KeepRanks(const Case& whole, const std::vector<bool>& kept, Orphans orphans);

// Keeps the actions for which `keep(program, index)` is true. An action that is invalid without a
// removed one is removed too.
Case KeepActions(const Case& whole, const std::function<bool(size_t, size_t)>& keep);

}  // namespace ranktape
