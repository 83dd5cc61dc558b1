#include <unistd.h>

#include <cstdio>
#include <ctime>

#include "analysis/diagnosis.h"
#include "analysis/recorded.h"
#include "analysis/report.h"
#include "cli/commands.h"
#include "recorder/supervisor.h"
#include "tape/words.h"

namespace ranktape::cli {
namespace {

std::string NewTapeName() {
  const std::time_t now = std::time(nullptr);
  char stamp[32];
  std::strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", std::localtime(&now));
  return "ranktape-" + std::string(stamp) + "-" + std::to_string(getpid());
}

absl::StatusOr<Recording> Prepare(const RecordArguments& arguments) {
  Recording recording{.tape = arguments.tape.empty() ? NewTapeName() : arguments.tape,
                      .commands = {arguments.command},
                      .simulation = {.gpus = arguments.sim_gpus,
                                     .rendezvous = arguments.sim_sends == "rendezvous"}};
  if (!arguments.sim_memory.empty()) {
    const absl::StatusOr<uint64_t> bytes = ParseBytes(arguments.sim_memory);
    if (!bytes.ok()) return BadInput("--sim-memory: " + MessageOf(bytes.status()));
    if (*bytes == 0) return BadInput("--sim-memory: a GPU needs more than 0 bytes");
    recording.simulation.memory = *bytes;
  }
  recording.files = arguments.files;
  ASSIGN_OR_RETURN(recording.plan, ParsePlan(arguments.faults));
  recording.end_on_hang =
      arguments.on_hang.empty() ? !recording.plan.empty() : arguments.on_hang == "end";
  return recording;
}

}  // namespace

absl::StatusOr<int> RecordCommand(const RecordArguments& arguments) {
  ASSIGN_OR_RETURN(const Recording recording, Prepare(arguments));
  ASSIGN_OR_RETURN(const Recorded recorded, Supervise(recording));
  const bool ended_hang = recorded.ending == Ending::kHang;
  const int exit_code = ended_hang ? kEndedHang : recorded.exit_code;
  if (ended_hang)
    std::fputs("\nranktape: the job could no longer finish, and was ended.\n", stderr);
  std::fprintf(stderr, "ranktape: wrote the tape to %s\n", Printable(recording.tape).c_str());
  // A job that is only being recorded should not have to wait for its tape to be read.
  if ((exit_code == 0 || recorded.is_long) && recording.plan.empty() && arguments.sim_gpus == 0)
    return exit_code;

  const absl::StatusOr<History> history = LoadRecorded(recording.tape);
  if (!history.ok()) {
    std::fprintf(stderr, "ranktape: %s\n", Printable(MessageOf(history.status())).c_str());
    return exit_code;
  }
  const Verdict verdict = Diagnose(*history);
  if (verdict.outcome != Outcome::kOk || !recording.plan.empty()) {
    std::fprintf(stderr, "\n%s", ReportText(verdict).c_str());
  }
  WarnOfUnfiredFaults(verdict);
  if (!history->unsupported.empty() || (exit_code == 0 && !verdict.AllFaultsFired()))
    return kUndecided;
  return exit_code;
}

}  // namespace ranktape::cli
