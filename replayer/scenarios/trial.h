// Runs one scenario and grades its verdict.
#pragma once

#include <optional>

#include "replayer/replay.h"
#include "replayer/scenarios/results.h"
#include "replayer/scenarios/scenario.h"

namespace ranktape {

// Fails only if it was interrupted or the scenario is bad input. A scenario that cannot run here
// is a result.
absl::StatusOr<ScenarioResult> TryScenario(const Scenario& scenario, std::optional<Engine> engine);

}  // namespace ranktape
