// Runs one scenario, by recording its command or replaying its tape, and grades the verdict against
// what the scenario expects. runner.h does this for all the scenarios of a `ranktape test`.
#pragma once

#include <optional>

#include "replayer/replay.h"
#include "replayer/scenarios/results.h"
#include "replayer/scenarios/scenario.h"

namespace ranktape {

struct RunSettings {
  std::optional<Engine> engine;  // From `--on`.
  std::string path;              // The PATH for the scenario's command.
  std::string keep;  // Where a run that is not met leaves its tape and log. Empty: $TMPDIR.
  bool keeps_passes = false;  // Keep those of a run that is met too.
};

// Whether the command succeeded without ever using a GPU, as a test suite does when all its GPU
// tests are skipped. Such a run proves nothing.
bool LeftGpusUnused(const Verdict& verdict);

// Whether the scenario may run on this machine's real GPUs. Two such scenarios must not run at
// once.
bool TakesGpus(const Scenario& scenario, std::optional<Engine> engine);

// Returns an error only if the user interrupted the run, or if the scenario is bad input. A
// scenario that cannot run on this machine gives a result with the grade kUndecided.
absl::StatusOr<ScenarioResult> TryScenario(const Scenario& scenario, const RunSettings& settings);

}  // namespace ranktape
