// Colour, for a terminal that wants it.
#pragma once

#include <cstdint>
#include <string>

namespace ranktape {

enum class Colour : uint8_t { kRed = 31, kGreen = 32, kYellow = 33 };

// Whether the descriptor is a terminal that can do more than print lines.
bool IsCapableTerminal(int fd);

// The text with its first `length` bytes in colour, if it goes to such a terminal and NO_COLOR is
// unset or empty. Otherwise the text as it is.
std::string Coloured(int fd, Colour colour, const std::string& text,
                     size_t length = std::string::npos);

}  // namespace ranktape
