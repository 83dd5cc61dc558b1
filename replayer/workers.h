// Runs a job in worker processes, under the recorder.
#pragma once

#include "model/model.h"
#include "replayer/assignment.h"

namespace ranktape {

struct WorkersRun {
  History history;                 // Empty in all but the first task of a launch.
  std::vector<std::string> notes;  // On how it differed from the job's own run.
  bool unrolled_graphs = false;
  uint32_t aborted = 0;  // Communicators that were still there at the end.
};

// `model` is the job's run under the replay's faults, and `is_quiet` says that it had none and went
// well.
absl::StatusOr<WorkersRun> RunWorkers(const Job& job, const Replay& replay, Engine engine,
                                      const ModelRun& model, bool is_quiet);

}  // namespace ranktape
