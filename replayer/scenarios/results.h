// The results of `ranktape test`, and their three forms: text for the terminal, JUnit XML for CI,
// and an exit code. runner.cc collects the results and calls these functions.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ranktape {

enum class Grade : uint8_t {
  kMet,        // PASS: the run gave what the scenario expects.
  kNotMet,     // FAIL: it gave something else.
  kUndecided,  // ERROR: it could not be run, or its verdict settles nothing.
  kSkipped,    // SKIP: this machine lacks something that the scenario requires.
};

struct ScenarioResult {
  std::string name;
  std::string file;
  Grade grade = Grade::kUndecided;
  std::string headline;  // One line: what was found, or why nothing was.
  std::string details;   // Empty if the scenario was met.
  double seconds = 0;
  std::string failure;  // Outcome and signature, which must be equal in repeated runs.
  std::string kept;     // The folder with the tape and the log of a run, if it was kept.
  size_t runs = 1;
};

// Combines the runs of one scenario under `--repeat`. The result is the first run that was not met,
// or else the first undecided one. If all were met but their verdicts differ, the scenario counts
// as not met, because it is not stable.
ScenarioResult MergeRuns(const std::vector<ScenarioResult>& runs);

// One line, such as "PASS  name: headline (0.3 s)".
std::string ResultLine(const ScenarioResult& result);
// The details of each scenario that failed or was undecided, then a line of totals.
std::string ResultSummary(const std::vector<ScenarioResult>& results);
// A whole JUnit XML file, with secrets masked. It is well-formed whatever bytes the results hold.
std::string ResultJunit(const std::vector<ScenarioResult>& results);
// 1 if a scenario was not met. Otherwise 3 if one was undecided or all were skipped. Otherwise 0.
int ResultExitCode(const std::vector<ScenarioResult>& results);

}  // namespace ranktape
