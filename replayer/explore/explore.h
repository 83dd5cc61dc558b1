// Searches for the faults that hang, corrupt or crash a healthy job. docs/explore.md is its manual.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "analysis/input.h"
#include "base/process_pool.h"
#include "recorder/supervisor/supervisor.h"
#include "replayer/explore/findings.h"
#include "replayer/replay.h"

namespace ranktape {

struct SearchOptions {
  std::optional<size_t> budget;  // Combinations on a tape, or runs of a live job.
  uint64_t seed = 0;
  std::string save;  // A folder for the scenarios. Empty: none.
  // Is told what is being done, and how much of that is done.
  std::function<void(const std::string& stage, size_t done, size_t count)> progress;
};

// Runs each candidate in the model, on all cores.
absl::StatusOr<std::vector<Trial>> TryInModel(const Job& job,
                                              const std::vector<Candidate>& candidates,
                                              const OnProgress& progress);

// `engine` is for the replays that confirm what the model finds.
absl::StatusOr<Exploration> ExploreTape(const Input& input, std::optional<Engine> engine,
                                        const SearchOptions& options);
absl::StatusOr<Exploration> ExploreLive(const Command& command, Simulation simulation,
                                        const SearchOptions& options);

}  // namespace ranktape
