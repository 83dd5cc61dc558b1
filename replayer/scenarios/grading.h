// Runs one scenario and grades its verdict.
#pragma once

#include <optional>

#include "replayer/replay.h"
#include "replayer/scenarios/results.h"
#include "replayer/scenarios/scenario.h"

namespace ranktape {

struct RunSettings {
  std::optional<Engine> engine;
  std::string path;  // The job's PATH.
  std::string keep;  // Where a run that is not met leaves its folder. Empty: in $TMPDIR.
  bool keeps_passes = false;
};

// As a test suite does whose GPU tests all skip.
bool LeftGpusUnused(const Verdict& verdict);

// Whether the scenario may run on this machine's real GPUs.
bool TakesGpus(const Scenario& scenario, std::optional<Engine> engine);

// Fails only if it was interrupted or the scenario is bad input. A scenario that cannot run here
// is a result.
absl::StatusOr<ScenarioResult> TryScenario(const Scenario& scenario, const RunSettings& settings);

}  // namespace ranktape
