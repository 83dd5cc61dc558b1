// A recorded tape as JSON Lines: each record as it was stored, with its texts filled in.
#pragma once

#include <functional>
#include <string>

#include "base/status.h"

namespace ranktape {

// Streams: `print` gets a few lines at a time.
absl::Status PrintRecordLines(const std::string& folder,
                              const std::function<absl::Status(const std::string&)>& print);

}  // namespace ranktape
