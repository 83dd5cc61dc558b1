#include "replayer/crash/crash_test.h"

#include "absl/strings/str_format.h"
#include "base/files.h"
#include "base/progress.h"
#include "base/words.h"
#include "cli/commands.h"
#include "replayer/scenarios/saving.h"

namespace ranktape::cli {

absl::StatusOr<int> CrashTestCommand(const CrashTestArguments& arguments) {
  if (arguments.command.empty())
    return BadInput("crash-test needs a command: ranktape crash-test [OPTIONS] -- COMMAND...");
  if (!arguments.save.empty()) RETURN_IF_ERROR(CheckRoomForScenario(arguments.save));
  if (!ListFolder(arguments.save).empty())
    return BadInput(arguments.save + " is not empty; name a new folder");
  CrashTest test{.command = arguments.command,
                 .resume = arguments.resume,
                 .compare = arguments.compare,
                 .budget = arguments.budget.value_or(CrashTest::kDefaultBudget),
                 .simulation = {.gpus = arguments.sim_gpus}};
  ASSIGN_OR_RETURN(test.plan, ParsePlan(arguments.faults));
  if (!arguments.grace.empty()) {
    const absl::StatusOr<uint64_t> grace = ParseDuration(arguments.grace);
    if (!grace.ok()) return BadInput("--grace: " + MessageOf(grace.status()));
    test.grace_ns = *grace;
  }
  ProgressLine line("starting");
  test.progress = [&](const std::string& doing, size_t done, size_t count) {
    count == 0 ? line.Set(doing) : line.Set(doing, done, count);
  };
  ASSIGN_OR_RETURN(CrashReport report, RunCrashTest(test));
  absl::Status saved;
  for (size_t i = 0; i < report.findings.size() && !arguments.save.empty(); ++i) {
    CrashFinding& finding = report.findings[i];
    const absl::StatusOr<std::string> file = SaveCrashScenario(
        absl::StrFormat("%s/%02d-%s", arguments.save, i + 1, Name(finding.result)), test, report,
        finding);
    saved.Update(file.status());
    finding.scenario = file.value_or("");
  }
  RETURN_IF_ERROR(PrintResult(arguments.json ? ReportJson(report) : ReportText(report)));
  RETURN_IF_ERROR(saved);
  return report.findings.empty() ? kPassed : kFailureFound;
}

}  // namespace ranktape::cli
