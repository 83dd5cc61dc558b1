// Turns the bytes of an input file into its plain content, before any parser looks at it. It
// decompresses gzip and zstd, which it recognises by their first bytes and not by the file's name,
// and converts UTF-16 to UTF-8.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace ranktape {

// Unpack appends this line to a compressed log that was cut short, so that the importer can tell
// that calls may be missing.
inline constexpr std::string_view kCutLog = "[the rest of this compressed log was truncated]\n";

// Returns content that is neither compressed nor UTF-16 unchanged. Fails if the compressed data is
// damaged, unpacks to more than 2 GiB, or is cut short. The exception is a log of NCCL or PyTorch
// that is cut short: it is returned up to its last whole line, followed by kCutLog.
absl::StatusOr<std::string> Unpack(std::string bytes);

}  // namespace ranktape
