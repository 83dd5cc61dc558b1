#include "replayer/scenarios/results.h"

#include <algorithm>
#include <map>
#include <pugixml.hpp>
#include <sstream>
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

// pugixml escapes markup, but it passes invalid UTF-8 through and writes a control character as a
// reference, which XML 1.0 forbids. A job's log can hold both.
void AddAttribute(pugi::xml_node node, const char* name, std::string_view text) {
  node.append_attribute(name) = PrintableLines(text).c_str();
}

void AddTime(pugi::xml_node node, double seconds) {
  AddAttribute(node, "time", absl::StrFormat("%.3f", seconds));
}

pugi::xml_node AddTotals(pugi::xml_node node, const std::vector<ScenarioResult>& results) {
  node.append_attribute("name") = "ranktape";
  node.append_attribute("tests") = results.size();
  node.append_attribute("failures") = Count(results, Grade::kNotMet);
  node.append_attribute("errors") = Count(results, Grade::kUndecided);
  node.append_attribute("skipped") = Count(results, Grade::kSkipped);
  double seconds = 0;
  for (const ScenarioResult& result : results) seconds += result.seconds;
  AddTime(node, seconds);
  return node;
}

void AddTestCase(pugi::xml_node suite, ScenarioResult result) {
  // A name may hold a matrix's values, and an error may quote the scenario file. The details of a
  // run were masked as they were put together.
  Masker masker;
  if (result.details == result.headline)
    result.details = masker.Mask(result.details, TextKind::kName);
  for (std::string* text : {&result.name, &result.file, &result.headline})
    *text = masker.Mask(*text, TextKind::kName);
  pugi::xml_node test = suite.append_child("testcase");
  AddAttribute(test, "name", result.name);
  AddAttribute(test, "classname", result.file);
  AddAttribute(test, "file", result.file);
  AddTime(test, result.seconds);
  if (result.grade == Grade::kMet) return;
  const pugi::xml_node reason = test.append_child(kJunitTags[static_cast<int>(result.grade)]);
  AddAttribute(reason, "message", result.headline);
  reason.text() = PrintableLines(result.details).c_str();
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
  pugi::xml_document document;
  pugi::xml_node declaration = document.append_child(pugi::node_declaration);
  declaration.append_attribute("version") = "1.0";
  declaration.append_attribute("encoding") = "UTF-8";
  pugi::xml_node suites = AddTotals(document.append_child("testsuites"), results);
  const pugi::xml_node suite = AddTotals(suites.append_child("testsuite"), results);
  for (const ScenarioResult& result : results) AddTestCase(suite, result);
  std::ostringstream xml;
  document.save(xml, "  ");
  return xml.str();
}

int ResultExitCode(const std::vector<ScenarioResult>& results) {
  if (Count(results, Grade::kNotMet) > 0) return 1;
  return Count(results, Grade::kUndecided) > 0 || Count(results, Grade::kMet) == 0 ? 3 : 0;
}

}  // namespace ranktape
