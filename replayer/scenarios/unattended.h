// Records a command as a scenario's: with no input, a scratch folder, and its output in a file.
#pragma once

#include <string>

#include "analysis/load/recorded.h"
#include "base/privacy/secrets.h"
#include "recorder/supervisor/supervisor.h"

namespace ranktape {

// Our own programs, so that a job gets those of the ranktape that runs it, then `more`, then
// the inherited PATH.
std::string JobPath(const std::string& more = "");

struct UnattendedRun {
  History history;
  bool timed_out = false;
  std::string log;      // The job's output.
  std::string scratch;  // The folder that it had, which is gone.
};

// Leaves `tape` and `log` in `folder`, or with none given nowhere.
absl::StatusOr<UnattendedRun> RunUnattended(Recording recording, const std::string& folder = "",
                                            const Selection& selection = {});

// Masks the secrets in the log that RunUnattended left in `folder`, which CI may upload.
void MaskLog(const std::string& folder, Masker masker);

// The last lines of a log, without secrets.
std::string TailOf(const std::string& log, Masker& masker);

}  // namespace ranktape
