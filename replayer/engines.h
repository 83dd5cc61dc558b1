// Chooses the engine of a replay: real GPUs, the simulator or the blocking model.
#pragma once

#include "replayer/replay.h"

namespace ranktape {

// Returns the engine that the user asked for with `--on`, or an error that says how to make the job
// fit it. Without `--on`, it returns the GPUs if there are enough, else the simulator if the job
// fits this machine, and else the blocking model.
absl::StatusOr<Engine> ChooseEngine(const Job& job, const Replay& replay);

}  // namespace ranktape
