// `ranktape test`: finds scenarios, runs them one after another, and reports.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "replayer/replay.h"
#include "tape/status.h"

namespace ranktape {

struct ScenarioOptions {
  std::vector<std::string> paths;
  std::optional<Engine> engine;
  std::string junit;  // Where to write JUnit XML. Empty: nowhere.
};

// Prints results to standard output, and returns the exit code: 0 if all were met, 1 if one was
// not, and else 3 if one could not be run or decided. No scenario runs unless all can be read.
// Being interrupted is a Cancelled error.
absl::StatusOr<int> RunScenarios(const ScenarioOptions& options);

}  // namespace ranktape
