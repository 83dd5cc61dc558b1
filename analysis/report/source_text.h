// Reads the lines of the user's code that a verdict points to, so that the text report can show
// them beside their sites. A tape holds no source code, so this works only where the files exist.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ranktape {

struct SourceLine {
  std::string site;  // Such as "train.py:41".
  std::string text;  // Empty if the file cannot be read.
};

// The line at `site`, followed by up to two of the user's own lines that called it. `stack` has the
// frames, innermost first. Returns nothing for an empty site.
std::vector<SourceLine> ReadSourceLines(const std::string& site,
                                        const std::vector<std::string>& stack);

// The innermost `if` that decides whether the line at `site` runs, unless a loop is closer.
std::optional<SourceLine> ReadCondition(const std::string& site,
                                        const std::vector<std::string>& stack);

}  // namespace ranktape
