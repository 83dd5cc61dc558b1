#include "replayer/explore/explore.h"

#include "analysis/report/gaps.h"
#include "base/files.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "replayer/scenarios/saving.h"

namespace ranktape::cli {
namespace {

absl::StatusOr<Exploration> Explore(const ExploreArguments& arguments) {
  ProgressLine line("reading " + arguments.input);
  const auto progress = [&](const std::string& stage, size_t done, size_t count) {
    line.Set(stage, done, count);
  };
  const SearchOptions options{.budget = arguments.budget,
                              .seed = arguments.seed,
                              .save = arguments.save,
                              .progress = progress};
  if (arguments.input.empty() == arguments.command.empty())
    return BadInput("explore needs a tape, or else a command after --");
  if (!options.save.empty()) RETURN_IF_ERROR(CheckRoomForScenario(options.save));
  if (!ListFolder(options.save).empty())
    return BadInput(options.save + " is not empty; name a new folder");
  if (!arguments.command.empty()) {
    if (arguments.engine)
      return BadInput("--on is for a tape; a command runs on the simulator with --sim-gpus N");
    return ExploreLive(arguments.command, {.gpus = arguments.sim_gpus}, options);
  }
  if (arguments.sim_gpus != 0)
    return BadInput("--sim-gpus is for a command; a tape takes --on sim");
  ASSIGN_OR_RETURN(const Input input, OpenForReplay(arguments.input, arguments.selection));
  line.Set("looking for places for faults");
  ASSIGN_OR_RETURN(Exploration found, ExploreTape(input, arguments.engine, options));
  for (const std::string& gap : DescribeCaveats(input.history.gaps))
    found.notes.push_back(arguments.input + " is incomplete: " + gap);
  for (Failure& failure : found.failures) {
    if (failure.candidate.waits == 0)
      AddReproduction(failure.verdict, arguments.input, arguments.selection.attempt,
                      TextsOf(failure.candidate.plan));
  }
  return found;
}

}  // namespace

absl::StatusOr<int> ExploreCommand(const ExploreArguments& arguments) {
  ASSIGN_OR_RETURN(const Exploration found, Explore(arguments));
  RETURN_IF_ERROR(PrintResult(arguments.json ? ReportJson(found) : ReportText(found)));
  return !found.failures.empty() ? kFailureFound : found.undecided > 0 ? kUndecided : kPassed;
}

}  // namespace ranktape::cli
