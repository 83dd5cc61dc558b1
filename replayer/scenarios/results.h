// How scenarios fared: as text for people, as JUnit XML for CI, and as an exit code.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ranktape {

enum class Grade : uint8_t { kMet, kNotMet, kUndecided };

struct ScenarioResult {
  std::string name;
  std::string file;
  Grade grade = Grade::kUndecided;
  std::string headline;  // One line: what was found, or why nothing was.
  std::string details;   // Empty if the scenario was met.
  double seconds = 0;
};

std::string ResultLine(const ScenarioResult& result);
// The details of each scenario that was not met, then the counts.
std::string ResultSummary(const std::vector<ScenarioResult>& results);
std::string ResultJunit(const std::vector<ScenarioResult>& results);
// A sure failure outranks a scenario that could not be decided.
int ResultExitCode(const std::vector<ScenarioResult>& results);

}  // namespace ranktape
