// The search on a live job: one healthy run shows where faults can go, and each gets a run of its
// own. They take turns, since copies of a job would share its ports and files.

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "analysis/report/masking.h"
#include "analysis/report/verdict.h"
#include "base/files.h"
#include "base/progress.h"
#include "base/words.h"
#include "replayer/explore/explore.h"
#include "replayer/scenarios/saving.h"
#include "replayer/secret_variables.h"
#include "replayer/unattended.h"

namespace ranktape {
namespace {

constexpr size_t kDefaultRuns = 16;
// A run with a fault gets this, and some times as long as the healthy one took.
constexpr uint64_t kSpareTime = 30 * kSecond;

std::string Reproduction(const Recording& recording, const std::string& command) {
  Command words = SimulationOptions(recording.simulation);
  for (const PlannedFault& planned : recording.plan)
    words.insert(words.end(), {"--fault", planned.text});
  words.emplace_back("--");
  return "RANKTAPE_SCRATCH=$(mktemp -d) ranktape record " + ShellLine(words) + " " + command;
}

// Each run has a scratch folder of its own.
void MatchAnyScratch(const std::string& scratch, Plan& plan) {
  for (PlannedFault& planned : plan) {
    const std::string path = planned.fault.path;
    if (!path.starts_with(scratch + "/")) continue;
    std::snprintf(planned.fault.path, sizeof planned.fault.path, "*%s", &path[scratch.size()]);
    planned.text = PrintFault(planned.fault);
  }
}

}  // namespace

absl::StatusOr<Exploration> ExploreLive(const Command& command, Simulation simulation,
                                        const SearchOptions& options) {
  Recording recording{.commands = {command}, .simulation = simulation, .end_on_hang = true};
  SecretVariables variables;
  const std::string shared_command = variables.Line(command);
  options.progress("recording a healthy run", 0, 1);
  const uint64_t began = Now();
  ASSIGN_OR_RETURN(const UnattendedRun healthy, RunUnattended(recording));
  const uint64_t took = Now() - began;
  const Verdict verdict = VerdictOf(healthy.history);
  if (verdict.outcome != Outcome::kOk) {
    ProgressLine::Erase();
    std::fprintf(stderr, "%s\n", TailOf(healthy.log, variables.masker()).c_str());
    return CannotRun("explore needs a job that passes, and with no fault " + verdict.summary);
  }

  Exploration found{.is_live = true};
  std::vector<Candidate> candidates = CandidatesLive(healthy.history.job, verdict.hazards);
  for (Candidate& candidate : candidates) {
    MatchAnyScratch(healthy.scratch, candidate.plan);
    if (candidate.harm)
      absl::StrReplaceAll({{healthy.scratch, "$RANKTAPE_SCRATCH"}}, &candidate.harm->what);
  }
  // Only the simulator's blocking rules can be chosen.
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return candidate.waits != 0 && simulation.gpus == 0;
  });
  if (const size_t runs = options.budget.value_or(kDefaultRuns); candidates.size() > runs) {
    found.notes.push_back(absl::StrCat(candidates.size() - runs,
                                       " more faults were not tried; --budget ", candidates.size(),
                                       " tries all"));
    candidates.resize(runs);
  }
  recording.stall_after_ns = kSpareTime + 2 * took;
  recording.end_on_stall = true;
  recording.deadline_ns = 2 * kSpareTime + 10 * took;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Candidate& candidate = candidates[i];
    options.progress(candidate.plan.empty() ? "a stricter transport" : candidate.plan[0].text, i,
                     candidates.size());
    recording.plan = candidate.plan;
    recording.simulation.transport = simulation.transport.With(candidate.waits);
    ASSIGN_OR_RETURN(const UnattendedRun run, RunUnattended(recording));
    Verdict result = VerdictOf(run.history);
    if (!result.AllFaultsFired())
      found.notes.push_back("the fault \"" + candidate.plan[0].text + "\" never fired");
    Failure* failure = found.Add(candidate, TrialOf(run.history, result));
    if (failure == nullptr) continue;
    failure->verdict = WithoutSecrets(std::move(result), variables.masker());
    failure->verdict.reproduce = Reproduction(recording, shared_command);
    failure->assumptions = AssumedRules(candidate);
  }
  found.Rank();
  found.KeepUnprovenHazards(verdict.hazards);
  for (size_t i = 0; i < found.failures.size() && !options.save.empty(); ++i) {
    Failure& failure = found.failures[i];
    failure.scenario = FolderOf(options.save, failure, i);
    recording.plan = failure.candidate.plan;
    recording.simulation.transport = simulation.transport.With(failure.candidate.waits);
    RETURN_IF_ERROR(
        SaveCommandScenario(failure.scenario, AbsolutePath("."), recording, failure.verdict)
            .status());
  }
  return found;
}

}  // namespace ranktape
