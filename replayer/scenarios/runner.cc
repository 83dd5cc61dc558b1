#include "replayer/scenarios/runner.h"

#include <filesystem>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "replayer/scenarios/results.h"
#include "replayer/scenarios/scenario.h"
#include "replayer/scenarios/search.h"
#include "replayer/scenarios/trial.h"
#include "tape/files.h"
#include "tape/words.h"

namespace ranktape {
namespace {

// Names every bad file at once, so that one attempt shows all that there is to mend.
absl::StatusOr<std::vector<Scenario>> LoadAll(const std::vector<std::string>& paths) {
  ASSIGN_OR_RETURN(const std::vector<std::string> files, FindScenarios(paths));
  std::vector<Scenario> scenarios;
  std::vector<std::string> errors;
  for (const std::string& file : files) {
    absl::StatusOr<Scenario> scenario = LoadScenario(file);
    if (scenario.ok()) {
      scenarios.push_back(*std::move(scenario));
    } else {
      errors.push_back(MessageOf(scenario.status()));
    }
  }
  if (errors.empty()) return scenarios;
  if (errors.size() == 1) return BadInput(errors.front());
  for (const std::string& error : errors) std::cerr << "ranktape: " << Printable(error) << '\n';
  return BadInput(absl::StrCat(errors.size(), " scenario files are bad, so none was run"));
}

// `ranktape test --junit *.yaml` makes the first scenario the report's name.
absl::Status PrepareJunit(const std::string& path) {
  if (path.empty()) return absl::OkStatus();
  if (path.ends_with(".yaml") || path.ends_with(".yml") || path.ends_with(".tape")) {
    return BadInput("--junit " + path + ": that looks like an input; name an .xml file to write");
  }
  std::error_code shown_by_the_write;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(),
                                      shown_by_the_write);
  return absl::OkStatus();
}

absl::Status WriteJunit(const std::string& path, const std::vector<ScenarioResult>& results) {
  if (path.empty()) return absl::OkStatus();
  const absl::Status status = WriteFile(path, ResultJunit(results));
  return status.ok() ? status : BadInput("--junit: " + MessageOf(status));
}

}  // namespace

absl::StatusOr<int> RunScenarios(const ScenarioOptions& options) {
  RETURN_IF_ERROR(PrepareJunit(options.junit));
  ASSIGN_OR_RETURN(const std::vector<Scenario> scenarios, LoadAll(options.paths));
  std::vector<ScenarioResult> results;
  results.reserve(scenarios.size());
  for (const Scenario& scenario : scenarios) {
    results.push_back({.name = scenario.name, .file = scenario.file, .headline = "did not finish"});
  }
  // Written first and kept current, so that a run which is cut short never leaves a green report.
  RETURN_IF_ERROR(WriteJunit(options.junit, results));
  for (size_t i = 0; i < scenarios.size(); ++i) {
    ASSIGN_OR_RETURN(results[i], TryScenario(scenarios[i], options.engine));
    std::cout << ResultLine(results[i]) << std::flush;
    RETURN_IF_ERROR(WriteJunit(options.junit, results));
  }
  std::cout << ResultSummary(results) << std::flush;
  return ResultExitCode(results);
}

}  // namespace ranktape
