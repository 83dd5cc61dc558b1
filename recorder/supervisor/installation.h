// Where ranktape's own libraries lie, and the environment that loads them into a job.
#pragma once

#include <string>
#include <vector>

#include "recorder/shared/session.h"
#include "recorder/supervisor/supervisor.h"

namespace ranktape {

// ../lib/ranktape, seen from the running program.
std::string LibraryFolder();

// Returns the environment that the job sees, and notes the simulator's settings in `session`.
// Creates the simulator's folder if it is not there, and what else it needs in the session's.
absl::StatusOr<std::vector<std::string>> JobEnvironment(const Recording& recording,
                                                        const std::string& session_folder,
                                                        const std::string& simulator_folder,
                                                        Session& session);

// The library folder as the job sees it.
std::string LibraryFolderOfJob(const std::string& session_folder);

// The calls that the job made and the simulator lacks.
std::vector<std::string> UnsupportedCalls(const std::string& simulator_folder);

}  // namespace ranktape
