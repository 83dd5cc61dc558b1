#include "base/colour.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace ranktape {

bool IsCapableTerminal(int fd) {
  const char* kind = std::getenv("TERM");
  return isatty(fd) == 1 && (kind == nullptr || std::string(kind) != "dumb");
}

std::string Coloured(int fd, Colour colour, const std::string& text, size_t length) {
  const char* refused = std::getenv("NO_COLOR");
  if (!IsCapableTerminal(fd) || (refused != nullptr && *refused != '\0')) return text;
  return "\033[1;" + std::to_string(static_cast<int>(colour)) + "m" + text.substr(0, length) +
         "\033[0m" + text.substr(std::min(length, text.size()));
}

}  // namespace ranktape
