// The lines of the user's code that a verdict points to, where they can be read on this machine.
#pragma once

#include <string>
#include <vector>

namespace ranktape {

struct SourceLine {
  std::string site;
  std::string text;  // Empty if the file cannot be read.
};

// The site, and then the user's own lines that led to it. `stack` is innermost first.
std::vector<SourceLine> ReadSourceLines(const std::string& site,
                                        const std::vector<std::string>& stack);

}  // namespace ranktape
