#include "replayer/scenarios/results.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/characters.h"
#include "base/privacy/secrets.h"
#include "base/words.h"

namespace ranktape {
namespace {

constexpr const char* kGradeLabels[] = {"PASS ", "FAIL ", "ERROR", "SKIP "};
constexpr const char* kJunitTags[] = {"", "failure", "error", "skipped"};

size_t Count(const std::vector<ScenarioResult>& results, Grade grade) {
  return std::count_if(results.begin(), results.end(),
                       [&](const ScenarioResult& result) { return result.grade == grade; });
}

// The bytes of the character that starts `text`, or 0 if it is to be escaped.
size_t XmlCharacterSize(std::string_view text) {
  if (text.starts_with("\uFFFE") || text.starts_with("\uFFFF")) return 0;
  return text[0] == '\n' || text[0] == '\t' ? 1 : LegibleLength(text);
}

// A job's log can hold any bytes.
std::string EscapeXml(std::string_view text) {
  std::string xml;
  while (!text.empty()) {
    const size_t size = XmlCharacterSize(text);
    if (size == 0) {
      absl::StrAppendFormat(&xml, "\\x%02x", static_cast<unsigned char>(text[0]));
    } else if (std::string_view("<>&\"").find(text[0]) != std::string_view::npos) {
      absl::StrAppendFormat(&xml, "&#%d;", text[0]);
    } else {
      xml += text.substr(0, size);
    }
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return xml;
}

std::string JunitCase(ScenarioResult result) {
  // A name may hold a matrix's values, and an error may quote the scenario file. The details of a
  // run were masked as they were put together.
  Masker masker;
  if (result.details == result.headline)
    result.details = masker.Mask(result.details, TextKind::kName);
  for (std::string* text : {&result.name, &result.file, &result.headline})
    *text = masker.Mask(*text, TextKind::kName);
  const std::string file = EscapeXml(result.file);
  const std::string start =
      absl::StrFormat(R"(    <testcase name="%s" classname="%s" file="%s" time="%.3f")",
                      EscapeXml(result.name), file, file, result.seconds);
  if (result.grade == Grade::kMet) return start + "/>\n";
  const char* tag = kJunitTags[static_cast<int>(result.grade)];
  return absl::StrFormat("%s>\n      <%s message=\"%s\">%s</%s>\n    </testcase>\n", start, tag,
                         EscapeXml(result.headline), EscapeXml(result.details), tag);
}

}  // namespace

ScenarioResult MergeRuns(const std::vector<ScenarioResult>& runs) {
  auto shown = std::ranges::find(runs, Grade::kNotMet, &ScenarioResult::grade);
  if (shown == runs.end())
    shown = std::ranges::find(runs, Grade::kUndecided, &ScenarioResult::grade);
  ScenarioResult merged = shown != runs.end() ? *shown : runs.front();
  if (runs.size() == 1) return merged;
  merged.runs = runs.size();
  merged.seconds = 0;
  std::map<std::string, std::vector<const ScenarioResult*>> by_failure;
  for (const ScenarioResult& run : runs) {
    merged.seconds += run.seconds;
    by_failure[run.failure].push_back(&run);
  }
  if (shown != runs.end()) {
    merged.headline = absl::StrCat(runs.size() - Count(runs, Grade::kMet), " of ", runs.size(),
                                   " runs failed; ", merged.headline);
  } else if (by_failure.size() > 1) {
    merged.grade = Grade::kNotMet;
    merged.headline =
        absl::StrCat("not stable: its runs gave ", by_failure.size(), " different verdicts");
    merged.details = merged.headline;
    for (const auto& [failure, alike] : by_failure) {
      absl::StrAppend(&merged.details, "\n", Counted(alike.size(), "run"), ": ", alike[0]->headline,
                      " (", failure, ")");
      if (!alike[0]->kept.empty()) absl::StrAppend(&merged.details, ", in ", alike[0]->kept);
    }
  }
  return merged;
}

std::string ResultLine(const ScenarioResult& result) {
  const std::string line = absl::StrCat(kGradeLabels[static_cast<int>(result.grade)], " ",
                                        Printable(result.name), ": ", Printable(result.headline));
  if (result.grade == Grade::kSkipped) return line + "\n";
  const std::string runs = result.runs > 1 ? absl::StrCat(result.runs, " runs, ") : "";
  return absl::StrFormat("%s (%s%.1f s)\n", line, runs, result.seconds);
}

std::string ResultSummary(const std::vector<ScenarioResult>& results) {
  std::string text;
  for (const ScenarioResult& result : results) {
    if (result.grade == Grade::kMet || result.grade == Grade::kSkipped) continue;
    absl::StrAppend(&text, "\n", Printable(result.name), " (", Printable(result.file), ")\n");
    const std::vector<std::string> lines = absl::StrSplit(result.details, '\n');
    for (const std::string& line : lines) {
      absl::StrAppend(&text, line.empty() ? "" : "  ", Printable(line), "\n");
    }
  }
  const size_t met = Count(results, Grade::kMet);
  const size_t skipped = Count(results, Grade::kSkipped);
  absl::StrAppend(&text, "\n", met, " passed, ", results.size() - met - skipped, " failed");
  if (const size_t undecided = Count(results, Grade::kUndecided); undecided > 0) {
    absl::StrAppend(&text, " (", undecided, " of them could not be run or decided)");
  }
  if (skipped > 0) absl::StrAppend(&text, ", ", skipped, " skipped");
  if (skipped == results.size()) text += ". No scenario ran, and that is no pass";
  return text + "\n";
}

std::string ResultJunit(const std::vector<ScenarioResult>& results) {
  double seconds = 0;
  std::string cases;
  for (const ScenarioResult& result : results) {
    seconds += result.seconds;
    cases += JunitCase(result);
  }
  const std::string totals = absl::StrFormat(
      R"(name="ranktape" tests="%d" failures="%d" errors="%d" skipped="%d" time="%.3f")",
      results.size(), Count(results, Grade::kNotMet), Count(results, Grade::kUndecided),
      Count(results, Grade::kSkipped), seconds);
  return absl::StrCat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites ", totals,
                      ">\n  <testsuite ", totals, ">\n", cases, "  </testsuite>\n</testsuites>\n");
}

int ResultExitCode(const std::vector<ScenarioResult>& results) {
  if (Count(results, Grade::kNotMet) > 0) return 1;
  return Count(results, Grade::kUndecided) > 0 || Count(results, Grade::kMet) == 0 ? 3 : 0;
}

}  // namespace ranktape
