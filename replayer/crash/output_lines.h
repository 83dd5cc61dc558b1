// `--compare`: picks a result out of a job's output, for frameworks whose weights are not seen.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace ranktape {

// Returns what the pattern picks from each line that it matches: its groups, or with none the text
// that it matches. A pattern of plain words would always pick the same, so it picks the whole line.
absl::StatusOr<std::vector<std::string>> PickResults(const std::string& pattern,
                                                     const std::string& output);

}  // namespace ranktape
