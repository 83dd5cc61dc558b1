#include "base/source_file.h"

#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/file_names.h"
#include "base/files.h"

namespace ranktape {
namespace {

constexpr off_t kMaxSourceBytes = 8 << 20;

// "else" of "} else {". Empty for a comment, a blank line or a closing bracket.
std::string_view FirstWord(std::string_view text) {
  if (text.starts_with("} ")) text.remove_prefix(2);
  const auto end =
      std::ranges::find_if(text, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; });
  return text.substr(0, end - text.begin());
}

}  // namespace

SourcePlace ParseSourcePlace(std::string_view frame) {
  const std::string place(frame.substr(0, frame.find('\t')));
  const size_t colon = place.rfind(':');
  size_t line = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(place.substr(colon + 1), &line))
    return {place};
  return {place.substr(0, colon), line};
}

SourceFile::SourceFile(const std::string& path) {
  struct stat info {};
  if (EndsWithAny(path, {".py", ".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp"}) &&
      stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && info.st_size <= kMaxSourceBytes)
    lines_ = absl::StrSplit(ReadFile(path).value_or(""), '\n');
}

std::string_view SourceFile::Line(size_t number) const {
  if (number == 0 || number > lines_.size()) return "";
  const auto text = absl::StripAsciiWhitespace(lines_[number - 1]);
  return {text.data(), text.size()};
}

std::vector<SourceFile::Guard> SourceFile::GuardsOf(size_t number) const {
  std::vector<Guard> guards;
  if (Line(number).empty()) return guards;
  size_t depth = lines_[number - 1].find_first_not_of(" \t");
  bool wants_if = false;  // The latest guard was an `else` or an `elif`.
  bool leaves = false;    // The statement below this line is a `return` or a `continue`.
  for (size_t at = number; at > 0; --at) {
    const std::string_view word = FirstWord(Line(at));
    if (word.empty()) continue;
    const size_t own = lines_[at - 1].find_first_not_of(" \t");
    const bool encloses = own < depth || at == number;
    const bool is_condition = word == "if" || word == "elif" || word == "else";
    if (encloses && (word == "def" || word == "class")) break;
    if (own <= depth && is_condition && (encloses || wants_if || leaves)) guards.push_back({at});
    if (encloses && (word == "for" || word == "while")) guards.push_back({at, true});
    if (own <= depth) {
      wants_if = (encloses || wants_if) && is_condition && word != "if";
      depth = own;
    }
    leaves = own > depth && (word == "return" || word == "continue");
  }
  return guards;
}

}  // namespace ranktape
