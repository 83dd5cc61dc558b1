// Finds ranktape's own libraries, and prepares the environment that a job starts with, including
// the simulator's settings. shared/job_environment.h adds the variables that preload those
// libraries.
#pragma once

#include <string>
#include <vector>

#include "recorder/shared/session.h"
#include "recorder/supervisor/supervisor.h"

namespace ranktape {

// Returns ../lib/ranktape, relative to the running program.
std::string LibraryFolder();

// Returns the environment that the job sees, and stores the simulator's settings in `session`. It
// also creates the simulator's folder if that is missing, and any links that the job needs in the
// session's folder.
absl::StatusOr<std::vector<std::string>> JobEnvironment(const Recording& recording,
                                                        const std::string& session_folder,
                                                        const std::string& simulator_folder,
                                                        Session& session);

// Returns the path by which the job reaches the library folder. That is a link in the session's
// folder if the real path holds a separator, which LD_PRELOAD cannot quote.
std::string LibraryFolderOfJob(const std::string& session_folder);

// Returns the names of the functions that the job called and the simulator does not implement.
std::vector<std::string> UnsupportedCalls(const std::string& simulator_folder);

}  // namespace ranktape
