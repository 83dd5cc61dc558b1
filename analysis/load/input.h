// Opens what a user names as INPUT, telling the kinds apart by content.
#pragma once

#include <string>

#include "analysis/load/recorded.h"

namespace ranktape {

struct Input {
  History history;           // For a text tape only `job` is set.
  bool is_recorded = false;  // By ranktape or another tool.
};

absl::StatusOr<Input> OpenInput(const std::string& path, const Selection& selection = {});

// Empty if it can be. Another tool's files may show too little.
std::string WhyNotReplayable(const History& history);
// If gaps keep the input from being `ok`, no replay of it is: it is refused, or its ranks end
// `cut`.
absl::StatusOr<Input> OpenForReplay(const std::string& path, const Selection& selection = {});

// What happened on a recorded tape, or what the model makes of a text tape.
absl::StatusOr<History> HistoryOf(const std::string& path, const Selection& selection = {});

}  // namespace ranktape
