#include "replayer/shrink/shrink.h"

#include <unistd.h>

#include "analysis/input.h"
#include "base/progress.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/verdict_text.h"
#include "replayer/scenarios/saving.h"
#include "tape/text/text.h"

namespace ranktape::cli {

absl::StatusOr<int> ShrinkCommand(const ShrinkArguments& arguments) {
  ASSIGN_OR_RETURN(const Plan plan, ParsePlan(arguments.faults));
  RETURN_IF_ERROR(CheckRoomForScenario(arguments.folder));
  ProgressLine line("reading " + arguments.input);
  ASSIGN_OR_RETURN(const Input input, OpenForReplay(arguments.input, arguments.selection));
  const std::string whole = DescribeSize(input.history.job, plan.size());
  line.Set("shrinking " + whole);
  const auto progress = [&](const std::string& size) { line.Set("shrinking; down to " + size); };
  ASSIGN_OR_RETURN(const Shrunk shrunk, Shrink(input.history.job, plan, progress));
  if (shrunk.ran_out) Say("the search reached its limit, so a smaller tape may exist");
  const std::string heading =
      shrunk.origins.empty() ? "" : "# Shrunk from ranks " + FormatRanks(shrunk.origins) + ".\n";
  ASSIGN_OR_RETURN(const std::string path, SaveScenario(arguments.folder, heading + shrunk.tape,
                                                        shrunk.faults, shrunk.verdict));
  Say("wrote " + path);

  Replay replay;
  ASSIGN_OR_RETURN(replay.plan, ParsePlan(shrunk.faults));
  ASSIGN_OR_RETURN(const Job job, ParseText(shrunk.tape, path));
  Say("shrank " + whole + " to " + DescribeSize(job, replay.plan.size()));
  line.Set("replaying " + path);
  ASSIGN_OR_RETURN(Verdict verdict, RunReplay(job, replay));
  verdict.reproduce = "ranktape test " + ShellQuote(path);
  RETURN_IF_ERROR(PrintResult(VerdictText(verdict, STDOUT_FILENO)));
  if (verdict.outcome == shrunk.verdict.outcome &&
      verdict.Signature() == shrunk.verdict.Signature())
    return kPassed;
  Say("this replay differs from the model, so the scenario is met only with --on model");
  return kUndecided;
}

}  // namespace ranktape::cli
