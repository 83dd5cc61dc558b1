#include "analysis/report/source_text.h"

#include <sys/stat.h>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/file_names.h"
#include "base/files.h"
#include "base/privacy/secrets.h"
#include "tape/job/sites.h"

namespace ranktape {
namespace {

constexpr size_t kMaxLines = 3;
constexpr size_t kMaxWidth = 100;
constexpr off_t kMaxFileBytes = 8 << 20;

// A tape may come from anyone, so it gets to name only what is plainly code.
std::string ReadLine(const std::string& place) {
  const size_t colon = place.rfind(':');
  const std::string path = place.substr(0, colon);
  size_t number = 0;
  struct stat info {};
  if (colon == std::string::npos || !absl::SimpleAtoi(place.substr(colon + 1), &number) ||
      !EndsWithAny(path, {".py", ".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp"}) ||
      stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_size > kMaxFileBytes)
    return "";
  const std::string text = ReadFile(path).value_or("");
  size_t start = 0;
  for (; number > 1 && start < text.size(); --number)
    start = std::min(text.find('\n', start), text.size() - 1) + 1;
  if (number != 1) return "";
  std::string line = text.substr(start, text.find('\n', start) - start);
  absl::StripAsciiWhitespace(&line);
  line = Masker().Mask(line, TextKind::kCode);
  return line.size() <= kMaxWidth ? line : line.substr(0, kMaxWidth) + "...";
}

}  // namespace

std::vector<SourceLine> ReadSourceLines(const std::string& site,
                                        const std::vector<std::string>& stack) {
  std::vector<SourceLine> lines;
  if (site.empty()) return lines;
  for (const std::string& frame : stack) {
    const std::string own = SiteOf({frame}, "");
    const bool is_next =
        lines.empty() ? own == site : IsUsersFrame(frame) && !frame.ends_with("\t<module>");
    if (is_next && lines.size() < kMaxLines)
      lines.push_back({own, ReadLine(frame.substr(0, frame.find('\t')))});
  }
  if (lines.empty()) lines.push_back({site, ReadLine(site)});
  return lines;
}

}  // namespace ranktape
