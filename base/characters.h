// Turns bytes into text, both where ranktape reads a file and where it shows a name.
//
// Paths, messages and names come from the user's job and may hold any bytes. ranktape keeps them as
// they are while it works. Before it writes one to a terminal, a page or an XML file, it passes it
// through one of the Printable functions here.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace ranktape {

// Some editors put this at the start of a UTF-8 file.
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Converts a file's content to UTF-8 if it starts with a UTF-16 byte-order mark, and fails if the
// rest is not UTF-16. Any other content is returned unchanged.
absl::StatusOr<std::string> AsUtf8(std::string bytes);

// Replaces each byte that belongs to no UTF-8 character with U+FFFD, the replacement character.
// This is for parsers that refuse a whole file over one such byte.
std::string WithValidUtf8(std::string_view bytes);

// Returns the length in bytes of the first character of `text`, which must not be empty, or 0 if
// that character is not safe to show. Unsafe are invalid UTF-8, control characters, line and
// paragraph separators, marks that change the direction of text, U+FFFE and U+FFFF.
size_t LegibleLength(std::string_view text);

// Returns valid UTF-8 on one line, with each byte of an unsafe character written as \xNN. For
// example, a newline becomes the four characters \x0a, and "é" stays as it is.
std::string Printable(std::string_view text);
// Like Printable, but keeps newlines and tabs.
std::string PrintableLines(std::string_view text);
// Like Printable, but once the result has `limit` bytes, the rest is replaced with an ellipsis.
std::string PrintableUpTo(std::string_view text, size_t limit);

}  // namespace ranktape
