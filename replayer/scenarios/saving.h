// Writes a run as a scenario.
#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/verdict.h"
#include "base/status.h"
#include "recorder/supervisor/supervisor.h"

namespace ranktape {

// An error if saving there would overwrite a file.
absl::Status CheckRoomForScenario(const std::string& folder);

// Each makes the folder if need be, and returns the scenario file's path.
absl::StatusOr<std::string> SaveScenario(const std::string& folder, const std::string& text_tape,
                                         const std::vector<std::string>& faults,
                                         const Verdict& expected);
// The command will start in `start`, which may be relative to `folder`.
absl::StatusOr<std::string> SaveCommandScenario(const std::string& folder, const std::string& start,
                                                const Recording& recording,
                                                const Verdict& expected);

// Saves a recorded run twice: its command, which can prove a fix, and its tape, which needs no
// framework and no luck. Returns the scenario files.
absl::StatusOr<std::vector<std::string>> SaveRecording(const std::string& folder,
                                                       const Recording& recording, const Job& job,
                                                       const Verdict& expected);

}  // namespace ranktape
