// Decides which worker process replays which of a job's programs, and on which GPU.
//
// Normally each recorded process gets one worker, so ranks that shared a process share one again. A
// replay can also be started by srun or mpirun, as several `ranktape replay` processes called
// tasks. Every task computes the same assignment, and runs its own consecutive share of the
// workers.
#pragma once

#include <string>
#include <vector>

#include "replayer/replay.h"

namespace ranktape {

// The assignment, as one task sees it.
struct Assignment {
  std::vector<std::vector<size_t>> own;  // For each worker of this task, the programs that it runs.
  size_t workers = 0;                    // How many workers all tasks have together.
  std::vector<Rank> ranks;               // The ranks of this task, sorted.
  size_t most_ranks = 0;                 // The most ranks that any task has.
  std::string note;  // Tells the user why ranks that shared a process do not here. May be empty.

  // For each rank, its device number among the `visible` GPUs, or -1 if it belongs to another task.
  // `local_index` says which of the tasks on this host this one is.
  std::vector<int> Gpus(const Job& job, int visible, int local_index) const;
};

// It is an error if the launcher started more tasks than there are ranks to give them.
absl::StatusOr<Assignment> AssignWorkers(const Job& job, const Replay& replay);

}  // namespace ranktape
