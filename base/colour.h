// Colours parts of ranktape's output, such as PASS and FAIL, when that output goes to a terminal.
#pragma once

#include <cstdint>
#include <string>

namespace ranktape {

// The values are ANSI colour codes.
enum class Colour : uint8_t { kRed = 31, kGreen = 32, kYellow = 33 };

// Whether `fd` is a terminal that can show colour and rewrite a line. One with TERM=dumb cannot.
bool IsCapableTerminal(int fd);

// Returns `text` with its first `length` bytes coloured, for writing to `fd`. It returns the text
// unchanged if `fd` is not a capable terminal, or if NO_COLOR is set and not empty.
std::string Coloured(int fd, Colour colour, const std::string& text,
                     size_t length = std::string::npos);

}  // namespace ranktape
