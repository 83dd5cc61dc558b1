// A scenario file, read and checked. docs/scenarios.md is its manual.
#pragma once

#include <optional>
#include <string>

#include "base/status.h"
#include "faults/plan.h"
#include "recorder/supervisor/supervisor.h"
#include "replayer/scenarios/expectation.h"

namespace ranktape {

inline constexpr uint64_t kDefaultScenarioTimeout = 600 * kSecond;

struct Requirements {
  int gpus = 0;  // Real ones.
  std::vector<std::string> modules;
  std::vector<std::string> programs;
};

struct Scenario {
  std::string file;
  std::string folder;  // The file's, absolute.
  std::string name;    // With its label, if it is one of a matrix.
  std::string label;
  std::string about;
  std::vector<std::string> tags;
  Requirements required;
  std::vector<std::string> secrets;  // Environment variables that must be set.
  // Exactly one of these two is set.
  Command command;
  std::string tape;
  Simulation simulation;      // Its GPUs may be real ones,
  bool is_simulated = false;  // unless the scenario sets the simulator up.
  Plan plan;
  uint64_t timeout_ns = kDefaultScenarioTimeout;
  bool end_on_hang = true;
  uint64_t stall_after_ns = 0;
  std::optional<size_t> attempt;  // Which one the verdict is about, if the ranks are restarted.
  Expectation expect;
  std::vector<std::string> prints;  // Parts of the job's output.
  std::vector<std::string> says;    // Parts of the verdict's text.
};

// One scenario for each combination of the file's matrix. Also reads their tapes, so that a bad one
// is found before anything runs.
absl::StatusOr<std::vector<Scenario>> LoadScenarios(const std::string& file);

}  // namespace ranktape
