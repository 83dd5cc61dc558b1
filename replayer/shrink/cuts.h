// Ways to make a job with its faults smaller. Each leaves a job that can still be written as text,
// and moves the faults' positions along with what it removes.
#pragma once

#include <functional>
#include <vector>

#include "faults/fault.h"
#include "tape/job/job.h"

namespace ranktape {

struct Case {
  Job job;
  std::vector<Fault> faults;
  std::vector<Rank> origins;  // By rank: its number in the input.
};

// What becomes of a message whose other end is removed.
enum class Orphans : uint8_t {
  kDropped,
  kBridged,  // It goes to the next member in that direction, which shortens a pipeline.
  kWrapped,  // Past the last member comes the first, which shortens a ring.
};

// `kept` is by rank. The rest are numbered anew, and their helpers go with those that are removed.
Case KeepRanks(const Case& whole, const std::vector<bool>& kept, Orphans orphans);

// `keep` gets a program and an index. What cannot stand without a removed action goes too.
Case KeepActions(const Case& whole, const std::function<bool(size_t, size_t)>& keep);

}  // namespace ranktape
