// A recorded tape as a history.
#pragma once

#include <string>

#include "analysis/history.h"
#include "tape/status.h"

namespace ranktape {

// The job may still be running. Processes that started before `since` are left out.
absl::StatusOr<History> LoadRecorded(const std::string& folder, uint64_t since = 0);

}  // namespace ranktape
