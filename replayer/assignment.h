// Deals a job's programs to worker processes, those to a launcher's tasks, and ranks to GPUs.
#pragma once

#include <string>
#include <vector>

#include "replayer/replay.h"

namespace ranktape {

struct Assignment {
  std::vector<std::vector<size_t>> own;  // The programs of each worker of this task.
  size_t workers = 0;                    // Of all tasks.
  std::vector<Rank> ranks;               // This task's.
  size_t most_ranks = 0;                 // Of any task.
  std::string note;                      // Where processes differ from the job's.

  // By rank: its number among `visible` GPUs, or -1 for another task's.
  std::vector<int> Gpus(const Job& job, int visible, int local_index) const;
};

absl::StatusOr<Assignment> AssignWorkers(const Job& job, const Replay& replay);

}  // namespace ranktape
