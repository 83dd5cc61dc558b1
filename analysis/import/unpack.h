// Undoes gzip, zstd and UTF-16.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace ranktape {

// The last line of a compressed log that was cut short.
inline constexpr std::string_view kCutLog = "[the rest of this compressed log was truncated]\n";

// Other bytes come back as they are.
absl::StatusOr<std::string> Unpack(std::string bytes);

}  // namespace ranktape
