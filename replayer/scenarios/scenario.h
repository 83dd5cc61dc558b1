// Reads and checks a scenario file. A scenario is a regression test in YAML: a command to record or
// a tape to replay, the faults to inject, and the verdict to expect. docs/scenarios.md is the
// manual, and grading.h runs one.
#pragma once

#include <optional>
#include <string>

#include "base/status.h"
#include "faults/plan.h"
#include "recorder/supervisor/supervisor.h"
#include "replayer/crash/crash_test.h"
#include "replayer/scenarios/expectation.h"

namespace ranktape {

inline constexpr uint64_t kDefaultScenarioTimeout = 600 * kSecond;

// The `requires` section.
struct Requirements {
  int gpus = 0;                      // Real GPUs, not simulated ones.
  std::vector<std::string> modules;  // Python modules.
  std::vector<std::string> programs;
};

struct Scenario {
  std::string file;
  std::string folder;  // The absolute path of the file's folder.
  std::string name;    // Includes the label.
  std::string label;   // Its values from the file's matrix, such as "[ranks=4]", or empty.
  std::string about;
  std::vector<std::string> tags;
  Requirements required;
  std::vector<std::string> secrets;  // Environment variables that must be set.
  // Exactly one of `command` and `tape` is set.
  Command command;
  std::string tape;
  // The GPUs that the command needs. Real ones are used if the machine has enough, unless
  // `is_simulated`.
  Simulation simulation;
  bool is_simulated = false;  // The file has `sim-` keys, so it must run on the simulator.
  Plan plan;
  uint64_t timeout_ns = kDefaultScenarioTimeout;
  bool has_device_events = false;
  bool end_on_hang = true;
  uint64_t stall_after_ns = 0;
  std::optional<size_t> attempt;  // If the ranks are restarted: the attempt that `expect` is about.
  std::vector<std::string> environment;  // NAME=value, for the command.
  std::optional<int> exit_code;          // That the command must have.
  // Set if the command is crash-tested. It holds only what the section `crash-test` gives.
  std::optional<CrashTest> crash_test;
  Expectation expect;
  std::vector<std::string> prints;  // Texts that the job's output must contain.
  std::vector<std::string> says;    // Texts that the verdict's report must contain.
};

// Returns one scenario for each combination of the file's matrix, or just one if it has none. It
// also reads their tapes, so that a bad tape is found before anything runs.
absl::StatusOr<std::vector<Scenario>> LoadScenarios(const std::string& file);

}  // namespace ranktape
