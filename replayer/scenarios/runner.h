// The work behind `ranktape test`. It finds and loads the scenario files, runs each scenario in a
// process of its own, and reports the results (results.h). docs/scenarios.md is the user's manual.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "replayer/replay.h"
#include "replayer/scenarios/search.h"

namespace ranktape {

// The command line of `ranktape test`.
struct ScenarioOptions {
  std::vector<std::string> paths;  // Scenario files, and folders to search for them.
  Filter filter;
  bool list = false;             // Only print what would run.
  std::optional<Engine> engine;  // `--on`
  size_t jobs = 1;               // How many runs may go on at the same time.
  size_t repeat = 1;             // How many times each scenario is run.
  bool no_skips = false;         // A scenario that would be skipped counts as an error.
  std::string keep;              // The folder for the tapes of failed runs; $TMPDIR if empty.
  std::string junit;             // The JUnit XML file to write, if any.
};

// Prints the results to standard output and returns the exit code (see ResultExitCode). If any
// scenario file cannot be read, nothing runs. After Ctrl-C it returns a Cancelled error.
absl::StatusOr<int> RunScenarios(const ScenarioOptions& options);

}  // namespace ranktape
