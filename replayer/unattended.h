// Records a command with nobody at the terminal, as `ranktape test` and `ranktape explore` do. The
// command gets no standard input, its output goes to a log file, and $RANKTAPE_SCRATCH names an
// empty folder for its files.
#pragma once

#include <string>

#include "analysis/load/recorded.h"
#include "base/privacy/secrets.h"
#include "recorder/supervisor/supervisor.h"

namespace ranktape {

// The PATH for such a command. It has the folder of the running ranktape first, so that a job which
// calls ranktape gets the same release, then `more`, and then the inherited PATH.
std::string JobPath(const std::string& more = "");

struct UnattendedRun {
  History history;
  bool timed_out = false;
  std::string log;      // The job's output, or its end if it is very long.
  std::string scratch;  // The path that $RANKTAPE_SCRATCH had.
  int exit_code = 0;
  std::optional<Ending> ending;  // Why ranktape ended the job, if it did.
};

// Records the command and loads its tape. It leaves the tape in FOLDER/tape and the output in
// FOLDER/log. If `folder` is empty, neither is kept. The scratch folder is the recording's watched
// folder, or else a new one that is removed afterwards.
absl::StatusOr<UnattendedRun> RunUnattended(Recording recording, const std::string& folder = "",
                                            const Selection& selection = {});

// The keys of a scenario, and without their dashes the options of `record`, that choose the
// transport.
std::vector<std::pair<const char*, std::string>> TransportOptions(Transport transport);
// The options of `record` that choose these simulated GPUs.
Command SimulationOptions(const Simulation& simulation);

// Masks the secrets in the log that RunUnattended left in `folder`, because CI may upload that
// file.
void MaskLog(const std::string& folder, Masker masker);

// The last lines of a log, with its secrets masked.
std::string TailOf(const std::string& log, Masker& masker);

}  // namespace ranktape
