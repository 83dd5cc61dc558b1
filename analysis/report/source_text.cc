#include "analysis/report/source_text.h"

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/privacy/secrets.h"
#include "base/source_file.h"
#include "tape/job/sites.h"

namespace ranktape {
namespace {

constexpr size_t kMaxLines = 3;
constexpr size_t kMaxWidth = 100;

std::string ShownLine(const SourceFile& file, size_t number) {
  const std::string line = Masker().Mask(file.Line(number), TextKind::kCode);
  return line.size() <= kMaxWidth ? line : line.substr(0, kMaxWidth) + "...";
}

std::string ReadLine(const std::string& frame) {
  const SourcePlace place = ParseSourcePlace(frame);
  return ShownLine(SourceFile(place.path), place.line);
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
    if (is_next && lines.size() < kMaxLines && (lines.empty() || lines.back().site != own))
      lines.push_back({own, ReadLine(frame)});
  }
  if (lines.empty()) lines.push_back({site, ReadLine(site)});
  return lines;
}

std::optional<SourceLine> ReadCondition(const std::string& site,
                                        const std::vector<std::string>& stack) {
  for (const std::string& frame : stack) {
    if (site.empty() || SiteOf({frame}, "") != site) continue;
    const SourcePlace place = ParseSourcePlace(frame);
    const SourceFile file(place.path);
    const std::vector<SourceFile::Guard> guards = file.GuardsOf(place.line);
    if (guards.empty() || guards[0].is_loop || guards[0].line == place.line) break;
    return SourceLine{absl::StrCat(BaseName(place.path), ":", guards[0].line),
                      ShownLine(file, guards[0].line)};
  }
  return std::nullopt;
}

}  // namespace ranktape
