// Where two runs differ: a good one and a bad one, or a tape and its replay.
//
// Each kind of action is lined up by itself, since the threads of a job interleave differently from
// run to run. Streams, threads, groups and paths are known by the order of their first use, and
// an event by the record that it holds.
#pragma once

#include <string>
#include <vector>

#include "tape/job/job.h"

namespace ranktape {

struct Comparison {
  struct Tally {
    std::string kind;  // calls, groups, waits, memory, files, steps or ends
    uint64_t matched = 0;
    uint64_t changed = 0;
    uint64_t missing = 0;  // From the second.
    uint64_t added = 0;
  };
  // The first of one kind, in programs that differ alike.
  struct Difference {
    std::string kind;
    std::vector<Rank> ranks;
    std::string helper;  // If set, `ranks` are those that it works for.
    uint64_t step = 0;   // How many were finished, and how many calls made.
    uint64_t call = 0;
    std::string first;  // As lines of a text tape. Empty where a side has nothing.
    std::string second;
    bool is_minor = false;  // Two healthy runs of a job often differ so.
  };

  std::vector<Tally> tallies;           // Of the kinds that either has.
  std::vector<Difference> differences;  // The weightiest kinds first, and then the earliest.
  uint64_t moved = 0;                   // Actions that match, but for their site or path.
  std::vector<std::string> notes;

  bool IsSame() const { return differences.empty(); }
};

// With `minds_graphs`, a call that a graph launched differs from the same call made alone.
Comparison Compare(const Job& first, const Job& second, bool minds_graphs = true);

}  // namespace ranktape
