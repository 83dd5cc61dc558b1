// Replays a job with faults: in worker processes under the recorder, or in the model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnosis/verdict.h"
#include "faults/plan.h"
#include "recorder/supervisor/cluster/launch.h"

namespace ranktape {

enum class Engine : uint8_t { kGpu, kSim, kModel };
inline std::string Name(Engine engine) {
  return engine == Engine::kGpu ? "gpu" : engine == Engine::kSim ? "sim" : "model";
}

// How many GPUs the driver shows. 0 where there is none. It is asked once, since it gives no answer
// to a forked child.
int CountGpus();

struct Replay {
  std::optional<Engine> engine;  // By default, the most faithful one that fits.
  Plan plan;
  std::string tape;               // Where to keep the replay's own tape. Empty: nowhere.
  bool tape_is_optional = false;  // The model may run the job, though it records none.
  uint64_t deadline_ns = 0;       // 0: none.
  bool is_paced = false;
  int gpus = 0;              // The ranks share so many. 0: each has its own.
  std::vector<bool> absent;  // By rank: it has no program and is in no group that is used.
  LaunchInfo share;          // Only the first task of a launch gets a verdict.

  bool IsAbsent(Rank rank) const { return rank < std::ssize(absent) && absent[rank]; }
};

// Being interrupted is a Cancelled error.
absl::StatusOr<Verdict> RunReplay(const Job& job, Replay replay);

}  // namespace ranktape
