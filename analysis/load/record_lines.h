// Prints a recorded tape as JSON Lines, for `ranktape show --records`. Each line is one record as
// it was stored, with its texts and stack filled in and secrets masked. No job is built, so this
// also works on a tape that is too large to load.
#pragma once

#include <functional>
#include <string>

#include "base/status.h"

namespace ranktape {

// Calls `print` with the lines of one chunk at a time, and fails if that does.
absl::Status PrintRecordLines(const std::string& folder,
                              const std::function<absl::Status(const std::string&)>& print);

}  // namespace ranktape
