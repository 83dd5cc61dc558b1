// A scenario file, read and checked. docs/scenarios.md is its manual.
#pragma once

#include <string>

#include "faults/plan.h"
#include "recorder/supervisor.h"
#include "replayer/scenarios/expectation.h"
#include "tape/status.h"

namespace ranktape {

inline constexpr uint64_t kDefaultScenarioTimeout = 600 * kSecond;

struct Scenario {
  std::string file;
  std::string folder;  // The file's, absolute.
  std::string name;
  std::string about;
  // Exactly one of these two is set.
  Command command;
  std::string tape;
  int gpus = 0;
  Plan plan;
  uint64_t timeout_ns = kDefaultScenarioTimeout;
  Expectation expect;
};

// Also reads the scenario's tape, so that a bad one is found before anything runs.
absl::StatusOr<Scenario> LoadScenario(const std::string& file);

}  // namespace ranktape
