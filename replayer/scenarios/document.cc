#include "replayer/scenarios/document.h"

#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <map>
#include <optional>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/characters.h"
#include "base/files.h"
#include "base/words.h"

namespace ranktape {
namespace {

// A real scenario is under a kilobyte, and four levels deep.
constexpr uint64_t kMaxScenarioBytes = 1 << 20;
constexpr size_t kMaxNesting = 32;
// Over all combinations of a matrix, with variables and ranges of ranks written out.
constexpr uint64_t kMaxExpandedBytes = 64 << 20;

// Only an exception stops YAML's parser.
struct PastLimit {
  YAML::Mark mark;
  std::string message;
};

absl::Status ErrorAt(const std::string& file, const YAML::Mark& mark, const std::string& message) {
  return BadInput(absl::StrCat(file, ":", std::max(mark.line, 0) + 1, ":",
                               std::max(mark.column, 0) + 1, ": ", message));
}

// Notes where a document's first value is, and measures it with its aliases written out.
class LimitChecker final : public YAML::EventHandler {
 public:
  using Style = YAML::EmitterStyle::value;
  void OnScalar(const YAML::Mark& at, const std::string&, YAML::anchor_t anchor,
                const std::string& value) override {
    Begin(at, anchor);
    Grow(at, value.size());
    End();
  }
  void OnSequenceStart(const YAML::Mark& at, const std::string&, YAML::anchor_t anchor,
                       Style) override {
    Begin(at, anchor);
  }
  void OnMapStart(const YAML::Mark& at, const std::string&, YAML::anchor_t anchor, Style) override {
    Begin(at, anchor);
  }
  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t anchor) override { sizes_[anchor] = 1; }
  // One that stands inside its own value has no end.
  void OnAlias(const YAML::Mark& at, YAML::anchor_t anchor) override {
    Grow(at, sizes_.contains(anchor) ? sizes_[anchor] : kMaxScenarioBytes + 1);
  }
  void OnSequenceEnd() override { End(); }
  void OnMapEnd() override { End(); }

  const std::optional<YAML::Mark>& first() const { return first_; }

 private:
  void Begin(const YAML::Mark& at, YAML::anchor_t anchor) {
    first_ = first_.value_or(at);
    if (open_.size() > kMaxNesting)
      throw PastLimit{at, absl::StrCat("values are nested more than ", kMaxNesting, " deep")};
    open_.emplace_back(anchor, size_);
    Grow(at, 1);
  }
  void End() {
    if (const auto [anchor, start] = open_.back(); anchor != YAML::NullAnchor)
      sizes_[anchor] = size_ - start;
    open_.pop_back();
  }
  void Grow(const YAML::Mark& at, uint64_t bytes) {
    if ((size_ += bytes) <= kMaxScenarioBytes) return;
    throw PastLimit{at, "with its aliases written out, the file is larger than " +
                            FormatBytes(kMaxScenarioBytes)};
  }

  std::optional<YAML::Mark> first_;
  std::vector<std::pair<YAML::anchor_t, uint64_t>> open_;
  std::map<YAML::anchor_t, uint64_t> sizes_;
  uint64_t size_ = 0;
};

// YAML::Load ignores whatever follows the first document, and YAML::LoadAll never returns from a
// stray comma.
std::optional<YAML::Mark> FindSecondDocument(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  LimitChecker first;
  LimitChecker second;
  if (parser.HandleNextDocument(first)) parser.HandleNextDocument(second);
  return second.first();
}

// Causes of bad YAML that the parser's message does not name.
std::string LikelyCause(const std::string& text) {
  std::istringstream lines(text);
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    if (line.find('\t') < line.find_first_not_of(" \t")) {
      return absl::StrCat("; line ", number, " is indented with a tab, and YAML takes only spaces");
    }
    if (line.find("\u00a0") != line.npos) {
      return absl::StrCat("; line ", number, " has a no-break space, which is no space in YAML");
    }
    if (line.find("[${") != line.npos || line.find(", ${") != line.npos)
      return absl::StrCat("; on line ", number, ", ${name} inside brackets needs quotes");
  }
  return "";
}

std::string Substitute(const std::string& text, Variables& variables) {
  std::string result;
  for (size_t at = 0; at < text.size() && result.size() <= kMaxExpandedBytes;) {
    if (text[at] == '$') {
      const bool has_braces = text[at + 1] == '{';
      const size_t start = at + 1 + has_braces;
      size_t end = start;
      while (absl::ascii_isalnum(text[end]) || text[end] == '_') ++end;
      const auto found = variables.values.find(text.substr(start, end - start));
      if (found != variables.values.end() && (!has_braces || text[end] == '}')) {
        variables.used.insert(found->first);
        result += found->second;
        at = end + has_braces;
        continue;
      }
    }
    result += text[at++];
  }
  return result;
}

}  // namespace

Field::Field(std::string file, std::string key, const YAML::Node& node, const YAML::Mark& mark)
    : file_(std::move(file)), key_(std::move(key)), node_(node), mark_(mark) {}

Field Field::With(Variables* variables) const {
  Field field = *this;
  field.variables_ = variables;
  return field;
}

Field Field::Child(std::string key, const YAML::Node& node, const YAML::Mark& mark) const {
  return Field(file_, std::move(key), node, mark).With(variables_);
}

absl::StatusOr<Field> Field::Load(const std::string& file) {
  ASSIGN_OR_RETURN(std::string text, ReadFile(file));
  if (text.size() > kMaxScenarioBytes)
    return BadInput(file + ": a scenario takes up to " + FormatBytes(kMaxScenarioBytes));
  absl::StatusOr<std::string> converted = AsUtf8(std::move(text));
  if (!converted.ok()) return BadInput(file + ": " + MessageOf(converted.status()));
  text = *std::move(converted);
  if (text.find('\n') == text.npos) std::replace(text.begin(), text.end(), '\r', '\n');
  try {
    if (const std::optional<YAML::Mark> second = FindSecondDocument(text)) {
      return ErrorAt(file, *second,
                     "a second YAML document starts here; a file holds one scenario, with its keys "
                     "indented alike");
    }
    const YAML::Node root = YAML::Load(text);
    return Field(file, "", root, root.IsNull() ? YAML::Mark() : root.Mark());
  } catch (const PastLimit& limit) {
    return ErrorAt(file, limit.mark, limit.message);
  } catch (const YAML::Exception& error) {
    return ErrorAt(file, error.mark, "not valid YAML: " + Printable(error.msg) + LikelyCause(text));
  }
}

absl::StatusOr<std::string> Field::Text() const {
  if (node_.IsMap()) {
    return Error(key_ + ": expected one value, found keys; put text that holds ': ' in quotes");
  }
  if (!node_.IsScalar()) return WrongType("one value");
  if (node_.Scalar().find('\0') != std::string::npos) return Error(key_ + ": holds a NUL byte");
  if (variables_ == nullptr) return node_.Scalar();
  std::string text = Substitute(node_.Scalar(), *variables_);
  RETURN_IF_ERROR(Spend(sizeof(std::string) + std::max(text.size(), node_.Scalar().size())));
  return text;
}

absl::StatusOr<std::string> Field::Trimmed() const {
  ASSIGN_OR_RETURN(std::string text, Text());
  absl::StripAsciiWhitespace(&text);
  if (text.empty()) return Error(key_ + " is empty");
  return text;
}

absl::StatusOr<std::vector<std::string>> Field::TrimmedItems() const {
  std::vector<std::string> texts;
  if (IsNull()) return texts;
  for (const Field& item : Items()) {
    ASSIGN_OR_RETURN(texts.emplace_back(), item.Trimmed());
  }
  return texts;
}

absl::StatusOr<std::string> Field::Choice(const std::vector<std::string>& choices) const {
  ASSIGN_OR_RETURN(const std::string text, Text());
  if (std::ranges::count(choices, Lower(text)) > 0) return Lower(text);
  return Error("unknown " + key_ + " '" + Printable(text) + "'" + Suggest(text, choices));
}

absl::StatusOr<uint64_t> Field::Count(uint64_t limit) const {
  ASSIGN_OR_RETURN(const std::string text, Text());
  return Placed(ParseCount(text, limit));
}

absl::StatusOr<bool> Field::Bool() const {
  bool value = false;
  if (!YAML::convert<bool>::decode(YAML::Node(Text().value_or("")), value))
    return WrongType("true or false");
  return value;
}

std::vector<Field> Field::Items() const {
  if (!IsList()) return {*this};
  std::vector<Field> items;
  for (const YAML::Node& item : node_) {
    items.push_back(Child(key_, item, item.IsNull() ? mark_ : item.Mark()));
  }
  return items;
}

absl::StatusOr<std::vector<Field>> Field::Members(const std::vector<std::string>& known) const {
  if (!node_.IsMap()) return WrongType("lines of the form 'key: value'");
  RETURN_IF_ERROR(Spend(sizeof(std::string) * (1 + node_.size())));
  std::vector<Field> members;
  std::map<std::string, int> lines;
  for (const auto& member : node_) {
    const std::string& written = member.first.Scalar();
    const std::string key =
        std::ranges::count(known, Lower(written)) > 0 ? Lower(written) : written;
    const YAML::Mark mark = member.first.Mark();
    if (!known.empty() && std::find(known.begin(), known.end(), key) == known.end()) {
      const std::string under = key_.empty() ? "" : " under " + key_;
      return ErrorAt(
          file_, mark,
          absl::StrCat("unknown key '", Printable(key), "'", under, Suggest(key, known)));
    }
    if (const auto [first, is_new] = lines.emplace(key, mark.line + 1); !is_new) {
      return ErrorAt(file_, mark,
                     absl::StrCat("'", key, "' is given twice; first on line ", first->second));
    }
    // An absent value carries the mark of whatever follows it.
    const YAML::Node& value = member.second;
    members.push_back(Child(key, value, value.IsNull() ? mark : value.Mark()));
  }
  return members;
}

absl::Status Field::Spend(uint64_t bytes) const {
  if (variables_ == nullptr || (variables_->spent += bytes) <= kMaxExpandedBytes)
    return absl::OkStatus();
  return Error("with its matrix and ranges written out, the file is larger than " +
               FormatBytes(kMaxExpandedBytes));
}

absl::Status Field::Error(const std::string& message) const {
  return ErrorAt(file_, mark_, message);
}

absl::Status Field::WrongType(const std::string& wanted) const {
  constexpr size_t kShownBytes = 60;
  std::string found = "'" + Printable(node_.Scalar().substr(0, kShownBytes)) + "'";
  if (IsNull()) found = "nothing";
  if (IsList()) found = "a list";
  if (node_.IsMap()) found = "keys";
  return Error(absl::StrCat(key_.empty() ? "not a scenario" : key_, ": expected ", wanted,
                            ", found ", found));
}

}  // namespace ranktape
