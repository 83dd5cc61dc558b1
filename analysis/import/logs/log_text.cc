#include "analysis/import/logs/log_text.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "tape/job/job.h"

namespace ranktape {

std::string PlainLog(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  constexpr size_t kLongestCode = 32;
  std::string plain;
  plain.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\x1b' && text.substr(i + 1).starts_with('[')) {
      const std::string_view code = text.substr(i + 2, kLongestCode);
      i += 2 + std::min(code.find_first_not_of("0123456789;?"), code.size());
    } else if (text[i] == kNoBreakSpace[0] && text.substr(i).starts_with(kNoBreakSpace)) {
      plain += ' ';
      i += kNoBreakSpace.size() - 1;
    } else {
      plain += text[i] == '\r' ? '\n' : text[i];
    }
  }
  return plain;
}

void ForEachLine(std::string_view text, const std::function<void(const LogLine&)>& visit) {
  constexpr size_t kLongestLine = 2048;
  for (size_t begin = 0; begin < text.size();) {
    std::string_view line = text.substr(begin, text.find('\n', begin) - begin);
    begin += line.size() + 1;
    Rank rank = kNoRank;
    for (size_t at = 0; (at = line.find("[rank", at)) != line.npos;) {
      const size_t end = line.find_first_not_of("0123456789", at + 5);
      const auto number = NumberAfter(line.substr(at, end - at), "[rank");
      if (!number || *number >= kMaxRanks || end == line.npos ||
          !line.substr(end).starts_with("]:")) {
        ++at;
        continue;
      }
      visit(LogLine{rank, line.substr(0, std::min(at, kLongestLine))});
      rank = static_cast<Rank>(*number);
      line.remove_prefix(end + 2);
      at = 0;
    }
    visit(LogLine{rank, line.substr(0, kLongestLine)});
  }
}

std::optional<std::string_view> After(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  return at == text.npos ? std::nullopt : std::optional(text.substr(at + key.size()));
}

std::optional<uint64_t> NumberAfter(std::string_view text, std::string_view key, int base) {
  const std::string_view rest = After(text, key).value_or("");
  uint64_t number = 0;
  const auto result = std::from_chars(rest.data(), rest.data() + rest.size(), number, base);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

std::string_view WordAfter(std::string_view text, std::string_view key) {
  const std::string_view rest = After(text, key).value_or("");
  const auto is_part = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  return rest.substr(0, std::ranges::find_if_not(rest, is_part) - rest.begin());
}

}  // namespace ranktape
