#include "base/words.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/characters.h"

namespace ranktape {
namespace {

// A list of a million ranks fits, and is one word.
constexpr size_t kMaxLineBytes = 16 << 20;
constexpr size_t kMaxLineWords = 1024;

bool IsSpace(char c) { return absl::ascii_isspace(c); }
// Reads up to the closing quote. Inside double quotes, a backslash escapes.
bool ReadQuoted(std::string_view line, size_t& at, std::string& out) {
  const char quote = line[at++];
  while (at < line.size() && line[at] != quote) {
    char c = line[at++];
    if (quote == '"' && c == '\\' && at < line.size()) {
      c = line[at++];
      unsigned code = 0;
      const char* digits = line.data() + at;
      if (c == 'x' && at + 2 <= line.size() &&
          std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2) {
        c = static_cast<char>(code);
        at += 2;
      }
    }
    out += c;
  }
  return at++ < line.size();
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 0; i < a.size(); ++i) {
    size_t diagonal = std::exchange(row[0], i + 1);
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (a[i] != b[j] ? 1 : 0)});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

}  // namespace

absl::StatusOr<Words> Words::Split(std::string_view line) {
  Words words;
  if (line.size() > kMaxLineBytes)
    return words.Error("the line is longer than " + FormatBytes(kMaxLineBytes));
  const size_t shapes_end = line.rfind(']') + 1;
  size_t at = 0;
  const auto skip_spaces = [&](size_t from) {
    while (from < line.size() && IsSpace(line[from])) ++from;
    return from;
  };
  while ((at = skip_spaces(at)) < line.size() && line[at] != '#') {
    Word word{.column = static_cast<int>(at) + 1};
    words.column_ = word.column;
    if (words.words_.size() == kMaxLineWords)
      return words.Error(absl::StrCat("the line has more than ", kMaxLineWords, " words"));
    bool in_shape = false;
    while (at < line.size() && line[at] != '#') {
      const char c = line[at];
      if (c == '\'' || c == '"') {
        word.quoted = true;
        if (!ReadQuoted(line, at, word.value)) return words.Error("the quote is never closed");
      } else if (IsSpace(c)) {
        // People put spaces inside a shape, after a comma and around an equals sign.
        const size_t next = skip_spaces(at);
        const bool joins =
            in_shape || (!word.quoted && word.value.ends_with(',')) ||
            (next < line.size() && line[next] == '=' && word.key.empty()) ||
            (word.value.empty() && !word.quoted &&
             line.substr(next, line.find_first_of(" \t", next) - next).find('=') == line.npos);
        if (!joins) break;
        if (in_shape && !word.value.ends_with(',') && !word.value.ends_with('[') &&
            next < line.size() && line[next] != ',' && line[next] != ']') {
          word.value += ' ';
        }
        at = next;
      } else if (c == '=' && word.key.empty() && !word.quoted && !word.value.empty()) {
        word.key = Lower(std::exchange(word.value, ""));
        ++at;
      } else {
        if (c == '[' || c == ']') in_shape = c == '[' && at < shapes_end;
        word.value += line[at++];
      }
    }
    words.Add(std::move(word));
  }
  words.column_ = 1;
  return words;
}

void Words::Add(Word word) {
  const bool is_unit = word.key.empty() && !word.quoted && IsUnit(word.value);
  if (is_unit && !words_.empty() && !words_.back().quoted && IsBareNumber(words_.back().value)) {
    words_.back().value += word.value;
    return;
  }
  words_.push_back(std::move(word));
}

bool Words::TakeColon() {
  if (words_.empty() || !words_.back().value.ends_with(':')) return false;
  words_.back().value.pop_back();
  if (words_.back().value.empty() && words_.back().key.empty()) words_.pop_back();
  return true;
}

std::string Words::Use(Word& word) {
  word.used = true;
  column_ = word.column;
  return word.value;
}

bool Words::HasNext() const {
  return std::any_of(words_.begin(), words_.end(),
                     [](const Word& word) { return !word.used && word.key.empty(); });
}

absl::StatusOr<std::string> Words::Next(std::string_view what) {
  for (Word& word : words_) {
    if (!word.used && word.key.empty()) return Use(word);
  }
  return Error("expected " + std::string(what));
}

std::string Words::Rest() {
  std::vector<std::string> rest;
  while (HasNext()) rest.push_back(*Next(""));
  return absl::StrJoin(rest, " ");
}

bool Words::Flag(std::string_view name) {
  known_.emplace_back(name);
  for (Word& word : words_) {
    if (word.used || !word.key.empty() || word.quoted || Lower(word.value) != name) continue;
    Use(word);
    return true;
  }
  return false;
}

std::optional<std::string> Words::Key(std::initializer_list<std::string_view> names) {
  known_.push_back(std::string(*names.begin()) + "=");
  for (Word& word : words_) {
    if (!word.used && std::find(names.begin(), names.end(), word.key) != names.end()) {
      return Use(word);
    }
  }
  return std::nullopt;
}

absl::Status Words::Finish() const {
  for (const Word& word : words_) {
    if (word.used) continue;
    const std::string text = word.key.empty() ? word.value : word.key + "=";
    const bool repeated = std::find(known_.begin(), known_.end(), text) != known_.end();
    return BadInput(absl::StrCat("column ", word.column, ": ",
                                 repeated ? Quoted(text) + " is given twice"
                                          : "unexpected " + Quoted(text) + Suggest(text, known_)));
  }
  return absl::OkStatus();
}

absl::Status Words::Error(const std::string& message) const {
  return BadInput(absl::StrCat("column ", column_, ": ", message));
}

std::string WithPlainSpaces(std::string_view line) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  if (line.find(kNoBreakSpace) == line.npos) return std::string(line);
  std::string plain;
  std::string ignored;
  for (size_t at = 0; at < line.size();) {
    const size_t from = at;
    if (line[at] == '\'' || line[at] == '"') {
      ReadQuoted(line, at, ignored);
      plain += line.substr(from, at - from);
    } else if (line.substr(at).starts_with(kNoBreakSpace)) {
      plain += ' ';
      at += kNoBreakSpace.size();
    } else {
      plain += line[at++];
    }
  }
  return plain;
}

std::string ShellQuote(const std::string& word) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("_-./=:,+@").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

std::string Quoted(std::string_view text) { return "'" + Printable(text.substr(0, 80)) + "'"; }

std::string Quote(std::string_view text) {
  const bool plain = std::all_of(text.begin(), text.end(), [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_./:+-@").find(c) != std::string::npos;
  });
  // A bare number or unit would be joined with its neighbour into a size.
  if (plain && !IsUnit(text) && !absl::ascii_isdigit(text[0])) return std::string(text);
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return '"' + Printable(escaped) + '"';
}

std::string ShellLine(const std::vector<std::string>& words) {
  return absl::StrJoin(
      words, " ", [](std::string* line, const std::string& word) { *line += ShellQuote(word); });
}

std::string Counted(uint64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", std::string(noun), count == 1 ? "" : "s");
}

std::string Suggest(std::string_view word, const std::vector<std::string>& candidates) {
  if (candidates.empty()) return "";
  const std::string lower = Lower(word.substr(0, 80));
  const auto nearest = std::min_element(candidates.begin(), candidates.end(),
                                        [&](const std::string& a, const std::string& b) {
                                          return EditDistance(lower, a) < EditDistance(lower, b);
                                        });
  if (EditDistance(lower, *nearest) <= std::min<size_t>(2, lower.size() / 2)) {
    return "; did you mean '" + Printable(*nearest) + "'?";
  }
  return "; expected one of: " + Printable(absl::StrJoin(candidates, " "));
}

bool HasWord(std::string_view text, std::initializer_list<std::string_view> words) {
  std::string spaced = " " + Lower(text) + " ";
  std::replace_if(
      spaced.begin(), spaced.end(), [](char c) { return c < 'a' || c > 'z'; }, ' ');
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
    return spaced.find(" " + std::string(word) + " ") != std::string::npos;
  });
}

std::string Lower(std::string_view text) { return absl::AsciiStrToLower(std::string(text)); }

}  // namespace ranktape
