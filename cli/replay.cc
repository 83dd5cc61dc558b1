#include "replayer/replay.h"

#include "analysis/input.h"
#include "analysis/report/diff/comparison.h"
#include "analysis/report/gaps.h"
#include "base/progress.h"
#include "base/words.h"
#include "cli/commands.h"
#include "replayer/fitting/fitting.h"
#include "replayer/scenarios/saving.h"
#include "tape/text/text.h"

namespace ranktape::cli {
namespace {

// The flags that decide what is replayed, and how.
std::string FlagsOfReplay(const ReplayArguments& arguments) {
  std::string flags;
  for (const auto& [flag, value] :
       {std::pair("--steps", arguments.steps),
        {"--ranks", arguments.ranks},
        {"--scale", arguments.scale},
        {"--gpus", arguments.gpus > 0 ? std::to_string(arguments.gpus) : ""},
        {"--pace", arguments.pace}}) {
    if (!value.empty()) flags += " " + ShellLine({flag, value});
  }
  return flags;
}

// A scenario holds the job as it was fitted, so its faults must be too.
std::vector<std::string> FaultsToSave(const Plan& typed, const Plan& fitted) {
  std::vector<std::string> texts;
  for (size_t i = 0; i < typed.size(); ++i) {
    const std::string text = PrintFault(fitted[i].fault);
    texts.push_back(text == PrintFault(typed[i].fault) ? typed[i].text : text);
  }
  return texts;
}

}  // namespace

absl::StatusOr<int> ReplayCommand(const ReplayArguments& arguments) {
  ASSIGN_OR_RETURN(const Plan plan, ParsePlan(arguments.faults));
  const LaunchInfo share = LaunchFromEnvironment();
  if (!arguments.save.empty() && share.index == 0)
    RETURN_IF_ERROR(CheckRoomForScenario(arguments.save));
  ProgressLine progress("reading " + arguments.input);
  ASSIGN_OR_RETURN(const Input input, OpenForReplay(arguments.input, arguments.selection));
  ASSIGN_OR_RETURN(
      const Fitted fitted,
      FitJob(input.history.job, plan, {arguments.steps, arguments.ranks, arguments.scale}));
  progress.Set("replaying " + arguments.input);
  ASSIGN_OR_RETURN(Verdict verdict, RunReplay(fitted.job, {.engine = arguments.engine,
                                                           .plan = fitted.plan,
                                                           .tape = arguments.tape,
                                                           .is_paced = arguments.pace == "recorded",
                                                           .gpus = arguments.gpus,
                                                           .absent = fitted.absent,
                                                           .share = share}));
  // A launcher may kill all its tasks once one has failed, so only the first says how it went.
  if (share.index != 0) return kPassed;

  Comparison fidelity = *verdict.fidelity;
  fidelity.notes.insert(fidelity.notes.begin(), fitted.notes.begin(), fitted.notes.end());
  verdict.fidelity = std::make_shared<Comparison>(std::move(fidelity));
  if (verdict.outcome == Outcome::kUnknown) {
    for (const std::string& gap : DescribeCaveats(input.history.gaps))
      verdict.notes.push_back(arguments.input + " is incomplete: " + gap);
  }
  AddReproduction(verdict, arguments.input, arguments.selection.attempt, arguments.faults);
  if (!verdict.reproduce.empty()) verdict.reproduce += FlagsOfReplay(arguments);
  ASSIGN_OR_RETURN(const int code, PrintVerdict(verdict, arguments.json, false));
  if (arguments.save.empty()) return code;
  RETURN_IF_ERROR(CheckWorthSaving(verdict));
  ASSIGN_OR_RETURN(const std::string path, SaveScenario(arguments.save, PrintText(fitted.job),
                                                        FaultsToSave(plan, fitted.plan), verdict));
  Say("wrote " + path);
  return code;
}

}  // namespace ranktape::cli
