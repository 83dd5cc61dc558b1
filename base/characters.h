// Bytes from anywhere as text: which encodings are read, and which characters are safe to show.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace ranktape {

// Converts UTF-16 that starts with a byte-order mark. Other bytes come back as they are.
absl::StatusOr<std::string> AsUtf8(std::string bytes);

// The bytes of the character that starts the text. 0 if it is not UTF-8, is a control character, or
// breaks or reorders a line.
size_t LegibleLength(std::string_view text);

}  // namespace ranktape
