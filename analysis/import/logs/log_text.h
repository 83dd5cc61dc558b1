// Helpers for the readers in logs.h, which split a log into lines and pick values out of them. Real
// logs have colour codes and launchers' prefixes, and lines of several ranks that ran together.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "tape/job/action.h"

namespace ranktape {

// The text without colour codes, and with plain line ends and spaces.
std::string PlainLog(std::string_view text);

struct LogLine {
  Rank rank;  // From PyTorch's "[rank3]:", or kNoRank.
  std::string_view text;
};
// Visits each line. A "[rank3]:" prefix begins a new one, even where the line break was lost.
void ForEachLine(std::string_view text, const std::function<void(const LogLine&)>& visit);

// The rest of the text after the first `key`. Nothing if it is not there.
std::optional<std::string_view> After(std::string_view text, std::string_view key);
// The number that directly follows the first `key`.
std::optional<uint64_t> NumberAfter(std::string_view text, std::string_view key, int base = 10);
// The letters, digits and underscores that follow it.
std::string_view WordAfter(std::string_view text, std::string_view key);

inline bool Holds(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

}  // namespace ranktape
