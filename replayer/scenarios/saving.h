// Saves a run as a scenario, which `ranktape test` can run again: a folder with a YAML file that
// has the faults and the expected verdict, and either a text tape or a command. It is behind every
// `--save` and behind `shrink -o`. docs/scenarios.md describes the file.
#pragma once

#include <string>
#include <vector>

#include "analysis/report/verdict.h"
#include "base/status.h"
#include "recorder/supervisor/supervisor.h"
#include "replayer/crash/crash_test.h"

namespace ranktape {

// Returns an error if saving into the folder would overwrite a file. Call it before a long run.
absl::Status CheckRoomForScenario(const std::string& folder);

// Saves a scenario that replays a text tape. It creates the folder if need be, and returns the path
// of the scenario's file.
absl::StatusOr<std::string> SaveScenario(const std::string& folder, const std::string& text_tape,
                                         const std::vector<std::string>& faults,
                                         const Verdict& expected);
// Does the same for a scenario that runs the recording's command. The command will start in the
// folder `start`, which may be relative to `folder`.
absl::StatusOr<std::string> SaveCommandScenario(const std::string& folder, const std::string& start,
                                                const Recording& recording,
                                                const Verdict& expected);

// Saves a recorded run as two scenarios, and returns their files. One runs the command, and so can
// prove a fix. The other replays the tape, and so needs no framework and does not depend on timing.
absl::StatusOr<std::vector<std::string>> SaveRecording(const std::string& folder,
                                                       const Recording& recording, const Job& job,
                                                       const Verdict& expected);

// Saves a scenario that runs the crash test, and expects no finding. So it fails until the job is
// mended. It does not name the finding's faults, since a mended job writes other files. Returns the
// path of the scenario's file.
absl::StatusOr<std::string> SaveCrashScenario(const std::string& folder, const CrashTest& test,
                                              const CrashReport& report,
                                              const CrashFinding& finding);

}  // namespace ranktape
