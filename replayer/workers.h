// Replays a job in worker processes, on GPUs or on the simulator. It writes a script for each
// worker, starts them all under the recorder's supervisor, and loads the tape that they leave.
// replay.cc calls it, and diagnoses the result.
#pragma once

#include "model/model.h"
#include "replayer/assignment.h"

namespace ranktape {

struct WorkersRun {
  History history;                 // Under srun or mpirun, it is empty in all tasks but the first.
  std::vector<std::string> notes;  // For the user: how the replay differed from the job's own run.
  bool unrolled_graphs = false;    // The calls of CUDA graphs were made one by one.
  uint32_t aborted = 0;            // How many communicators were left at the end, and were aborted.
};

// `model` is the blocking model's run of the job under the replay's faults. `is_quiet` says that
// there are no faults and that this run ended `ok`. The workers then check the data of only a
// sample of their calls, which is faster.
absl::StatusOr<WorkersRun> RunWorkers(const Job& job, const Replay& replay, Engine engine,
                                      const ModelRun& model, bool is_quiet);

}  // namespace ranktape
