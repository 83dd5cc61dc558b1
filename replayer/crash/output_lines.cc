#include "replayer/crash/output_lines.h"

#include <re2/re2.h>

#include "absl/strings/str_split.h"

namespace ranktape {

absl::StatusOr<std::vector<std::string>> PickResults(const std::string& pattern,
                                                     const std::string& output) {
  const RE2 regex(pattern, RE2::Quiet);
  if (!regex.ok()) return BadInput("--compare is not a regular expression: " + regex.error());
  const bool is_plain = pattern.find_first_of(".[(\\*+?|{") == pattern.npos;
  std::vector<re2::StringPiece> groups(regex.NumberOfCapturingGroups() + 1);
  std::vector<std::string> results;
  for (const auto piece : absl::StrSplit(output, absl::ByAnyChar("\r\n"))) {
    const std::string line(piece);
    if (!regex.Match(line, 0, line.size(), RE2::UNANCHORED, groups.data(),
                     static_cast<int>(groups.size())))
      continue;
    std::string& result = results.emplace_back(is_plain ? line : "");
    for (size_t i = groups.size() > 1 ? 1 : 0; i < groups.size() && !is_plain; ++i)
      result.append(result.empty() ? "" : " ").append(std::string(groups[i]));
  }
  return results;
}

}  // namespace ranktape
