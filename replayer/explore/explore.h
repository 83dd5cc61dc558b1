// `ranktape explore`: searches for the faults that make a healthy job hang, corrupt its data or
// crash. docs/explore.md is the manual.
//
// On a tape, the blocking model tries every candidate (candidates.h), and a real replay confirms
// each distinct failure. On a command, the job itself runs once for each candidate.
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
  // On a tape, how many pairs of faults to try after all the single ones. On a command, how many
  // runs.
  std::optional<size_t> budget;
  uint64_t seed = 0;  // For the choice of pairs.
  std::string save;   // A folder in which to save each finding as a scenario, or empty.
  // Called now and then with the name of the present stage, and how far it has come.
  std::function<void(const std::string& stage, size_t done, size_t count)> progress;
};

// Runs each candidate in the blocking model, on all cores. The results are in the same order.
absl::StatusOr<std::vector<Trial>> TryInModel(const Job& job,
                                              const std::vector<Candidate>& candidates,
                                              const OnProgress& progress);

// Searches on a tape, which must itself be healthy. `engine` is for the replays that confirm what
// the blocking model finds.
absl::StatusOr<Exploration> ExploreTape(const Input& input, std::optional<Engine> engine,
                                        const SearchOptions& options);
// Records the command once without faults to find its places, and then runs it with each candidate.
absl::StatusOr<Exploration> ExploreLive(const Command& command, Simulation simulation,
                                        const SearchOptions& options);

}  // namespace ranktape
