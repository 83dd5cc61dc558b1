// Lists how far each rank got and what it was doing where the history stops. This is the table of
// ranks in a verdict, and `progress` in its JSON.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tape/job/job.h"

namespace ranktape {

class WaitGraph;

// One row of the table: ranks that got equally far and are in the same state.
struct Progress {
  std::vector<Rank> ranks;
  uint64_t calls = 0;      // How many collectives and messages each of them issued.
  uint64_t steps = 0;      // How many optimizer steps each of them finished.
  uint64_t completed = 0;  // How many calls every one of them saw finish.
  std::string state;       // finished, failed, killed, waiting, busy, running or cut
  // The name and the site of their oldest call that cannot finish yet. Empty if there is none.
  std::string op;
  std::string site;
};

// The rows are in the order of their lowest ranks.
std::vector<Progress> ListProgress(const Job& job, const WaitGraph& graph);

}  // namespace ranktape
