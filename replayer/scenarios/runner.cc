#include "replayer/scenarios/runner.h"

#include <filesystem>
#include <iostream>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/colour.h"
#include "base/files.h"
#include "base/privacy/secrets.h"
#include "base/process_pool.h"
#include "base/progress.h"
#include "base/words.h"
#include "replayer/scenarios/grading.h"
#include "replayer/scenarios/requirements.h"
#include "replayer/scenarios/results.h"
#include "replayer/scenarios/scenario.h"
#include "replayer/scenarios/search.h"

namespace ranktape {
namespace {

// Names every bad file at once, so that one attempt shows all that there is to mend.
absl::StatusOr<std::vector<Scenario>> LoadAll(const std::vector<std::string>& paths) {
  ASSIGN_OR_RETURN(const std::vector<std::string> files, FindScenarios(paths));
  std::vector<Scenario> scenarios;
  std::vector<std::string> errors;
  for (const std::string& file : files) {
    const absl::StatusOr<std::vector<Scenario>> loaded = LoadScenarios(file);
    if (loaded.ok()) {
      scenarios.insert(scenarios.end(), loaded->begin(), loaded->end());
    } else {
      errors.push_back(MessageOf(loaded.status()));
    }
  }
  if (errors.empty()) return scenarios;
  if (errors.size() == 1) return BadInput(errors.front());
  for (const std::string& error : errors) std::cerr << "ranktape: " << Printable(error) << '\n';
  return BadInput(absl::StrCat(errors.size(), " scenario files are bad, so none was run"));
}

// With `ranktape test --junit *.yaml`, the report would overwrite the first scenario.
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

absl::Status PrepareKeep(const std::string& folder) {
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  return error ? BadInput("--keep " + folder + ": " + error.message()) : absl::OkStatus();
}

// Packs a run's result for the way back from the forked process. The fields are joined by NUL
// bytes, which only the last field can itself contain.
std::string Encode(const absl::StatusOr<ScenarioResult>& result) {
  const std::string nul(1, '\0');
  if (!result.ok())
    return absl::StrCat(static_cast<int>(result.status().code()), nul, MessageOf(result.status()));
  return absl::StrJoin(
      std::make_tuple(0, static_cast<int>(result->grade), result->seconds, result->failure,
                      result->kept, Printable(result->headline), result->details),
      nul);
}

absl::Status Decode(const std::string& text, ScenarioResult& result) {
  const std::vector<std::string> parts = absl::StrSplit(text, absl::MaxSplits('\0', 6));
  if (const int code = std::stoi(parts[0]); code != 0)
    return {static_cast<absl::StatusCode>(code), parts[1]};
  result.grade = static_cast<Grade>(std::stoi(parts[1]));
  result.seconds = std::stod(parts[2]);
  result.failure = parts[3];
  result.kept = parts[4];
  result.headline = parts[5];
  result.details = parts[6];
  return absl::OkStatus();
}

void Discard(const ScenarioResult& run) {
  std::error_code ignored;
  if (!run.kept.empty()) std::filesystem::remove_all(run.kept, ignored);
}

class Suite {
 public:
  Suite(const ScenarioOptions& options, const std::vector<Scenario>& scenarios)
      : options_(options), scenarios_(scenarios), runs_(scenarios.size()) {
    for (const Scenario& scenario : scenarios)
      results_.push_back(
          {.name = scenario.name, .file = scenario.file, .headline = "did not finish"});
  }

  ~Suite() {
    for (const std::vector<ScenarioResult>& runs : runs_) std::ranges::for_each(runs, Discard);
  }

  absl::StatusOr<int> Run() {
    // Written first and kept current, so that a run which is cut short never leaves a green report.
    RETURN_IF_ERROR(WriteJunit(options_.junit, results_));
    Machine machine;
    std::vector<Task> tasks;
    for (size_t i = 0; i < scenarios_.size(); ++i) {
      const Provision provision = machine.Provide(scenarios_[i], options_.engine);
      if (provision.lack.empty()) {
        unfinished_.insert(i);
        tasks.insert(tasks.end(), options_.repeat, TaskFor(i, provision.path));
        continue;
      }
      results_[i].grade = options_.no_skips ? Grade::kUndecided : Grade::kSkipped;
      results_[i].headline = results_[i].details = provision.lack;
      RETURN_IF_ERROR(Publish(i));
    }
    task_count_ = tasks.size();
    ShowProgress();
    RETURN_IF_ERROR(RunTasks(tasks, options_.jobs));
    ProgressLine::Erase();
    std::cout << ResultSummary(results_) << std::flush;
    return ResultExitCode(results_);
  }

 private:
  Task TaskFor(size_t i, const std::string& path) {
    const RunSettings setting{.engine = options_.engine,
                              .path = path,
                              .keep = options_.keep,
                              .keeps_passes = options_.repeat > 1};
    return {.run = [this, i, setting] { return Encode(TryScenario(scenarios_[i], setting)); },
            .finish = [this, i](const auto& answer) { return Finish(i, answer); },
            .is_exclusive = TakesGpus(scenarios_[i], options_.engine)};
  }

  absl::Status Finish(size_t i, const absl::StatusOr<std::string>& answer) {
    ScenarioResult& run = runs_[i].emplace_back(results_[i]);
    if (answer.ok()) {
      RETURN_IF_ERROR(Decode(*answer, run));
    } else {
      run.headline = run.details = "could not run: its supervisor " + MessageOf(answer.status());
    }
    // One tape of each kind of run is kept, since any may turn out to be the odd one.
    const auto is_alike = [&](const ScenarioResult& other) {
      return other.grade == run.grade && other.failure == run.failure;
    };
    if (std::ranges::count_if(runs_[i], is_alike) > 1) Discard(run);
    ++tasks_done_;
    if (runs_[i].size() == options_.repeat) unfinished_.erase(i);
    ShowProgress();
    if (runs_[i].size() < options_.repeat) return absl::OkStatus();

    ScenarioResult& result = results_[i] = MergeRuns(runs_[i]);
    const std::vector<ScenarioResult> runs = std::exchange(runs_[i], {});
    const bool only_disagree = std::ranges::all_of(
        runs, [&](const ScenarioResult& one) { return one.grade == Grade::kMet; });
    for (const ScenarioResult& other : runs) {
      if (result.grade == Grade::kMet || (!only_disagree && other.kept != result.kept))
        Discard(other);
    }
    if (result.grade != Grade::kMet)
      result.details += "\n" + Masker().Mask(NextSteps(scenarios_[i], result), TextKind::kName);
    return Publish(i);
  }

  std::string NextSteps(const Scenario& scenario, const ScenarioResult& result) const {
    Command rerun = {"ranktape", "test", scenario.file};
    if (!scenario.label.empty()) rerun.insert(rerun.end(), {"--name", scenario.label});
    if (options_.engine) rerun.insert(rerun.end(), {"--on", Name(*options_.engine)});
    if (options_.repeat > 1) rerun.insert(rerun.end(), {"--repeat", absl::StrCat(options_.repeat)});
    std::string text;
    if (!result.kept.empty()) text = "\ntape:  " + result.kept + "/tape";
    if (!result.kept.empty() && scenario.tape.empty()) text += "\nlog:   " + result.kept + "/log";
    return text + "\nrerun: " + ShellLine(rerun);
  }

  // They start in order, so the first that has not finished is running.
  void ShowProgress() {
    if (unfinished_.empty()) return;
    progress_.Set("running " + scenarios_[*unfinished_.begin()].name, tasks_done_, task_count_);
  }

  absl::Status Publish(size_t i) const {
    const Grade grade = results_[i].grade;
    const Colour colour = grade == Grade::kMet       ? Colour::kGreen
                          : grade == Grade::kSkipped ? Colour::kYellow
                                                     : Colour::kRed;
    const std::string line = ResultLine(results_[i]);
    ProgressLine::Erase();
    std::cout << Coloured(STDOUT_FILENO, colour, line, line.find(' ')) << std::flush;
    return WriteJunit(options_.junit, results_);
  }

  const ScenarioOptions& options_;
  const std::vector<Scenario>& scenarios_;
  std::vector<std::vector<ScenarioResult>> runs_;  // Of the scenarios that have more to come.
  std::vector<ScenarioResult> results_;
  ProgressLine progress_{"checking what the scenarios require"};
  std::set<size_t> unfinished_;
  size_t task_count_ = 0;
  size_t tasks_done_ = 0;
};

}  // namespace

absl::StatusOr<int> RunScenarios(const ScenarioOptions& options) {
  RETURN_IF_ERROR(PrepareJunit(options.junit));
  absl::StatusOr<std::vector<Scenario>> chosen = LoadAll(options.paths);
  if (chosen.ok()) chosen = Choose(*std::move(chosen), options.filter);
  if (!chosen.ok()) {
    // An earlier run's report must not stand for this one.
    const std::string why = MessageOf(chosen.status());
    WriteJunit(options.junit, {{.name = "reading the scenarios", .headline = why, .details = why}})
        .IgnoreError();
    return chosen.status();
  }
  const std::vector<Scenario>& scenarios = *chosen;
  if (!options.list) {
    RETURN_IF_ERROR(PrepareKeep(options.keep));
    return Suite(options, scenarios).Run();
  }
  for (const Scenario& scenario : scenarios) {
    std::cout << Printable(scenario.name) << '\t' << Printable(scenario.file) << '\t'
              << Printable(absl::StrJoin(scenario.tags, ",")) << '\n';
  }
  return 0;
}

}  // namespace ranktape
