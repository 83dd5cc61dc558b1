// A recorded tape as a history.
#pragma once

#include <string>

#include "analysis/history.h"
#include "tape/status.h"

namespace ranktape {

// The job may still be running.
absl::StatusOr<History> LoadRecorded(const std::string& folder);

}  // namespace ranktape
