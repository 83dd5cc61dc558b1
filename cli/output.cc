// How results and verdicts reach the user.

#include <cstdio>

#include "analysis/report.h"
#include "cli/commands.h"
#include "tape/files.h"
#include "tape/words.h"

namespace ranktape::cli {

absl::Status PrintResult(const std::string& text) {
  return WriteAll(STDOUT_FILENO, text) ? absl::OkStatus()
                                       : CannotRun(WithErrno("cannot write the result"));
}

void WarnOfUnfiredFaults(const Verdict& verdict) {
  for (const FaultStatus& fault : verdict.faults) {
    if (fault.fired) continue;
    std::fprintf(stderr,
                 "ranktape: the fault \"%s\" never fired, so this run does not test it. "
                 "The job had %d ranks; `ranktape show` lists their steps, calls and files.\n",
                 Printable(fault.text).c_str(), verdict.ranks);
  }
}

absl::StatusOr<int> PrintVerdict(const Verdict& verdict, bool json, bool strict) {
  RETURN_IF_ERROR(PrintResult(json ? ReportJson(verdict) : ReportText(verdict)));
  WarnOfUnfiredFaults(verdict);
  if (verdict.outcome == Outcome::kUnknown || !verdict.AllFaultsFired()) return kUndecided;
  return verdict.outcome != Outcome::kOk || (strict && !verdict.hazards.empty()) ? kFailureFound
                                                                                 : kPassed;
}

}  // namespace ranktape::cli
