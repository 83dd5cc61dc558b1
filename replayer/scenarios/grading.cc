#include "replayer/scenarios/grading.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/input.h"
#include "analysis/report/masking.h"
#include "analysis/report/report.h"
#include "analysis/report/verdict.h"
#include "base/files.h"
#include "base/words.h"
#include "replayer/secret_variables.h"
#include "replayer/unattended.h"

namespace ranktape {
namespace {

// As `record` exits when it has ended the job.
constexpr int kExitCodeOfHang = 124;

struct Run {
  Verdict verdict;
  bool timed_out = false;
  bool never_began = false;  // The shell could not find or start the command.
  std::string log;
  int exit_code = 0;
};

absl::StatusOr<Simulation> ChooseSimulation(const Scenario& scenario,
                                            std::optional<Engine> engine) {
  if (engine == Engine::kModel) {
    return CannotRun("the model runs only tapes, and this scenario has a command; drop --on model");
  }
  const int gpus = scenario.simulation.gpus;
  if (gpus == 0 || engine == Engine::kSim) return scenario.simulation;
  if (scenario.is_simulated) {
    if (!engine) return scenario.simulation;
    return CannotRun("its sim- keys are for the simulator; use --on sim");
  }
  const int present = CountGpus();
  if (present >= gpus) return Simulation{};
  if (engine != Engine::kGpu) return scenario.simulation;
  return CannotRun(absl::StrCat("it needs ", Counted(gpus, "GPU"), " and this machine has ",
                                present, "; use --on sim"));
}

absl::StatusOr<std::vector<std::string>> EnvironmentOf(const Scenario& scenario,
                                                       const RunSettings& settings) {
  for (const std::string& name : scenario.secrets) {
    if (const char* value = std::getenv(name.c_str()); value == nullptr || *value == '\0') {
      return CannotRun("the environment variable " + name +
                       " is not set; export it with the secret that the command needs");
    }
  }
  std::vector<std::string> environment = {"PATH=" + settings.path};
  environment.insert(environment.end(), scenario.environment.begin(), scenario.environment.end());
  return environment;
}

absl::StatusOr<Run> RunCommand(const Scenario& scenario, const RunSettings& settings,
                               const std::string& folder) {
  Recording recording{.commands = {scenario.command},
                      .folder = scenario.folder,
                      .has_device_events = scenario.has_device_events,
                      .plan = scenario.plan,
                      .end_on_hang = scenario.end_on_hang,
                      .stall_after_ns = scenario.stall_after_ns,
                      .end_on_stall = true,
                      .deadline_ns = scenario.timeout_ns};
  ASSIGN_OR_RETURN(recording.environment, EnvironmentOf(scenario, settings));
  ASSIGN_OR_RETURN(recording.simulation, ChooseSimulation(scenario, settings.engine));
  ASSIGN_OR_RETURN(UnattendedRun run,
                   RunUnattended(recording, folder, {.attempt = scenario.attempt}));
  const Job& job = run.history.job;
  const auto was_refused = [](const Program& program) {
    return program.is_command && (program.end.code == 126 || program.end.code == 127);
  };
  return Run{.verdict = VerdictOf(run.history),
             .timed_out = run.timed_out,
             .never_began = job.ranks == 0 && scenario.plan.empty() &&
                            std::ranges::any_of(job.programs, was_refused),
             .log = std::move(run.log),
             .exit_code = run.ending ? kExitCodeOfHang : run.exit_code};
}

absl::StatusOr<Run> RunTape(const Scenario& scenario, const RunSettings& settings,
                            const std::string& folder) {
  ASSIGN_OR_RETURN(const Input input, OpenForReplay(scenario.tape));
  const Replay replay{.engine = settings.engine,
                      .plan = scenario.plan,
                      .tape = folder + "/tape",
                      .tape_is_optional = true,
                      .deadline_ns = scenario.timeout_ns};
  const uint64_t began = Now();
  ASSIGN_OR_RETURN(Verdict verdict, RunReplay(input.history.job, replay));
  const bool timed_out =
      verdict.engine != "model" && scenario.timeout_ns != 0 && Now() > began + scenario.timeout_ns;
  return Run{.verdict = std::move(verdict), .timed_out = timed_out};
}

// Why the run proves nothing, whatever its verdict. Empty if it does.
std::string Doubt(const Scenario& scenario, const Run& run) {
  const Outcome outcome = run.verdict.outcome;
  const bool undecided = outcome == Outcome::kUnknown && !scenario.expect.ExpectsUnknown();
  // A job with no ranks is `unknown` only because it was ended.
  const bool is_cut = outcome == Outcome::kUnknown && (undecided || run.verdict.ranks == 0);
  if (run.timed_out && (is_cut || (outcome == Outcome::kOk && scenario.tape.empty())))
    return "the job was still running at its timeout";
  if (run.never_began) return "the command was not found, or could not be started";
  if (scenario.tape.empty() && scenario.simulation.gpus > 0 && LeftGpusUnused(run.verdict))
    return "the command finished with no ranks, and used none of its gpus";
  for (const FaultStatus& fault : run.verdict.faults) {
    if (!fault.fired) return "the fault \"" + fault.text + "\" never fired";
  }
  return undecided ? "the outcome is unknown: " + run.verdict.summary : "";
}

std::string Headline(const Verdict& verdict) {
  std::string text = Name(verdict.outcome);
  if (verdict.cause != Cause::kNone) text += ", " + Name(verdict.cause);
  if (!verdict.culprits.empty()) {
    text += (verdict.culprits.size() == 1 ? ", rank " : ", ranks ") + FormatRanks(verdict.culprits);
  }
  return text + ", on " + verdict.engine;
}

std::vector<std::string> Differences(const Scenario& scenario, const Run& run) {
  std::vector<std::string> differences = scenario.expect.Differences(ReportJson(run.verdict));
  if (scenario.exit_code && *scenario.exit_code != run.exit_code)
    differences.push_back(
        absl::StrCat("exit-code: expected ", *scenario.exit_code, ", found ", run.exit_code));
  const auto look_for = [&](const char* key, const std::vector<std::string>& wanted,
                            const std::string& text, const char* where) {
    for (const std::string& piece : wanted) {
      if (text.find(piece) == std::string::npos)
        differences.push_back(absl::StrCat(key, ": \"", piece, "\" is not in ", where));
    }
  };
  look_for("prints", scenario.prints, run.log, "the job's output");
  look_for("says", scenario.says, ReportText(run.verdict), "the verdict");
  return differences;
}

// It knows the secrets that the scenario's commands were given, since a job may print them.
Masker MaskerFor(const Scenario& scenario) {
  SecretVariables variables;
  variables.Line(scenario.command);
  for (const PlannedFault& planned : scenario.plan) variables.FaultText(planned);
  variables.Line(scenario.environment);
  for (const std::string& name : scenario.secrets) {
    if (const char* value = std::getenv(name.c_str())) variables.masker().Know(value, name);
  }
  return variables.masker();
}

void Judge(const Scenario& scenario, const Run& run, ScenarioResult& result) {
  const std::string doubt = Doubt(scenario, run);
  const std::vector<std::string> differences = Differences(scenario, run);
  result.failure = Name(run.verdict.outcome) + " " + run.verdict.Signature();
  if (doubt.empty() && differences.empty()) {
    result.grade = Grade::kMet;
    result.headline = Headline(run.verdict);
    return;
  }
  result.grade = doubt.empty() ? Grade::kNotMet : Grade::kUndecided;
  Masker masker = MaskerFor(scenario);
  result.headline = masker.Mask(doubt.empty() ? differences.front() : doubt, TextKind::kName);

  std::vector<std::string> lines;
  if (!scenario.about.empty()) lines.push_back(scenario.about);
  if (!doubt.empty()) lines.push_back(doubt);
  lines.insert(lines.end(), differences.begin(), differences.end());
  if (run.timed_out) lines.emplace_back("ranktape ended the job; 'timeout:' sets when");
  for (std::string& line : lines) line = masker.Mask(line, TextKind::kName);
  lines.push_back("\n" + ReportText(WithoutSecrets(run.verdict, masker)));
  absl::StripTrailingAsciiWhitespace(&lines.back());
  if (!run.log.empty())
    lines.push_back("\nThe job's output ended with:\n" + TailOf(run.log, masker));
  result.details = absl::StrJoin(lines, "\n");
}

absl::Status JudgeOneRun(const Scenario& scenario, const RunSettings& settings,
                         const std::string& folder, ScenarioResult& result) {
  ASSIGN_OR_RETURN(const Run run,
                   (scenario.tape.empty() ? RunCommand : RunTape)(scenario, settings, folder));
  Judge(scenario, run, result);
  return absl::OkStatus();
}

absl::Status JudgeCrashTest(const Scenario& scenario, CrashTest test, const RunSettings& settings,
                            ScenarioResult& result) {
  test.command = scenario.command;
  test.plan = scenario.plan;
  test.folder = scenario.folder;
  test.timeout_ns = scenario.timeout_ns;
  ASSIGN_OR_RETURN(test.environment, EnvironmentOf(scenario, settings));
  ASSIGN_OR_RETURN(test.simulation, ChooseSimulation(scenario, settings.engine));
  ASSIGN_OR_RETURN(const CrashReport report, RunCrashTest(test));
  const std::string text = ReportText(report);
  std::vector<std::string> differences = scenario.expect.Differences(ReportJson(report));
  for (const std::string& piece : scenario.says) {
    if (text.find(piece) == text.npos)
      differences.push_back("says: \"" + piece + "\" is not in the report");
  }
  for (const CrashFinding& finding : report.findings)
    absl::StrAppend(&result.failure, Name(finding.result), finding.site.empty() ? "" : " at ",
                    finding.site, ", ");
  result.grade = differences.empty() ? Grade::kMet : Grade::kNotMet;
  result.headline = absl::StrCat(result.failure.empty() ? "no finding, " : result.failure,
                                 Counted(report.points, "crash point"), " on ", report.engine);
  if (!differences.empty())
    result.details =
        MaskerFor(scenario).Mask(absl::StrJoin(differences, "\n") + "\n\n" + text, TextKind::kName);
  return absl::OkStatus();
}

std::string FolderPrefix(const Scenario& scenario) {
  constexpr size_t kLongest = 60;
  std::string name = scenario.name.substr(0, kLongest);
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c); }, '-');
  return "ranktape-" + name;
}

}  // namespace

bool LeftGpusUnused(const Verdict& verdict) {
  return verdict.outcome == Outcome::kOk && verdict.ranks == 0 && verdict.engine == "cpu";
}

bool TakesGpus(const Scenario& scenario, std::optional<Engine> engine) {
  return engine.value_or(Engine::kGpu) == Engine::kGpu && !scenario.is_simulated &&
         (!scenario.tape.empty() || scenario.simulation.gpus + scenario.required.gpus > 0) &&
         CountGpus() > 0;
}

absl::StatusOr<ScenarioResult> TryScenario(const Scenario& scenario, const RunSettings& settings) {
  const auto start = std::chrono::steady_clock::now();
  absl::StatusOr<TempFolder> folder = TempFolder::OnDisk(settings.keep, FolderPrefix(scenario));
  ScenarioResult result{.name = scenario.name, .file = scenario.file};
  const absl::Status ran = !folder.ok() ? folder.status()
                           : scenario.crash_test
                               ? JudgeCrashTest(scenario, *scenario.crash_test, settings, result)
                               : JudgeOneRun(scenario, settings, folder->path(), result);
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (absl::IsCancelled(ran)) return ran;
  if (absl::IsInvalidArgument(ran)) return BadInput(scenario.file + ": " + MessageOf(ran));
  if (!ran.ok()) {
    result.headline = result.details =
        "could not run: " + MaskerFor(scenario).Mask(MessageOf(ran), TextKind::kName);
  }
  if ((result.grade != Grade::kMet || settings.keeps_passes) && folder.ok() &&
      IsFolder(folder->path() + "/tape")) {
    MaskLog(folder->path(), MaskerFor(scenario));
    result.kept = folder->Keep();
  }
  return result;
}

}  // namespace ranktape
