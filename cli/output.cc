// How results and verdicts reach the user.

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "analysis/report/report.h"
#include "base/colour.h"
#include "base/files.h"
#include "base/privacy/secrets.h"
#include "base/progress.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/verdict_text.h"

namespace ranktape::cli {

std::string VerdictText(const Verdict& verdict, int fd) {
  const bool is_doubtful =
      verdict.outcome == Outcome::kUnknown ||
      (verdict.outcome == Outcome::kOk && (!verdict.hazards.empty() || !verdict.AllFaultsFired()));
  const Colour colour = is_doubtful                       ? Colour::kYellow
                        : verdict.outcome == Outcome::kOk ? Colour::kGreen
                                                          : Colour::kRed;
  const std::string text = ReportText(verdict);
  return Coloured(fd, colour, text, text.find('\n'));
}

absl::Status PrintResult(const std::string& text) {
  ProgressLine::Erase();
  return WriteAll(STDOUT_FILENO, text) ? absl::OkStatus()
                                       : CannotRun(WithErrno("cannot write the result"));
}

void Say(const std::string& text) {
  ProgressLine::Erase();
  std::fprintf(stderr, "ranktape: %s\n", Printable(text).c_str());
}

absl::Status CheckWorthSaving(const Verdict& verdict) {
  if (verdict.outcome != Outcome::kUnknown && verdict.AllFaultsFired()) return absl::OkStatus();
  return CannotRun("no scenario was saved, since this run decided nothing");
}

absl::Status CheckApartFromInput(const std::string& output, const std::string& input) {
  namespace fs = std::filesystem;
  if (output.empty()) return BadInput("the name of the file to write is empty");
  std::error_code error;
  const auto same = [&](const fs::path& a, const fs::path& b) {
    return fs::equivalent(a, b, error);
  };
  if (same(output, input)) return BadInput(output + " is the input; name another file to write");
  if (!IsFolder(input)) return absl::OkStatus();
  bool is_inside = false;
  for (fs::path path = fs::weakly_canonical(AbsolutePath(output), error);
       path.has_relative_path() && !is_inside; path = path.parent_path())
    is_inside = same(path.parent_path(), input);
  // Links may join the two from either side.
  if (fs::exists(output, error)) {
    fs::recursive_directory_iterator entry(input, fs::directory_options::skip_permission_denied,
                                           error);
    for (; entry != fs::end(entry) && !is_inside; entry.increment(error))
      is_inside = same(entry->path(), output);
  }
  if (!is_inside) return absl::OkStatus();
  return BadInput(output + " is inside the input " + input + "; name a file outside that folder");
}

void WarnOfUnfiredFaults(const Verdict& verdict) {
  for (const FaultStatus& fault : verdict.faults) {
    if (fault.fired) continue;
    std::fprintf(stderr,
                 "ranktape: the fault \"%s\" never fired, so this run does not test it. "
                 "The job had %d ranks; `ranktape show` lists their steps, calls and files.\n",
                 Printable(Masker().Mask(fault.text, TextKind::kMessage)).c_str(), verdict.ranks);
  }
}

void AddReproduction(Verdict& verdict, const std::string& input, std::optional<size_t> attempt,
                     std::vector<std::string> faults) {
  if (verdict.cause == Cause::kUnknown || verdict.cause == Cause::kTransport) return;
  // It was the culprit's GPU that stalled, and a replay runs none of the job's kernels.
  const auto waits = [&](const Progress& row) { return row.state == "waiting"; };
  if (verdict.cause == Cause::kStall && !verdict.culprits.empty() && verdict.engine != "model" &&
      std::ranges::all_of(verdict.progress, waits))
    return;
  if (verdict.cause == Cause::kNone) {
    const auto torn = std::ranges::find(verdict.hazards, Cause::kTornRead, &Hazard::cause);
    if (torn == verdict.hazards.end()) return;
    faults.push_back(torn->needs_kill ? "kill nth=1 when=inside path=" + Quote(GlobFor(torn->path))
                                      : "read-during-write path=" + Quote(torn->path));
  }
  verdict.reproduce =
      "ranktape replay " + ShellQuote(input.starts_with('-') ? "./" + input : input);
  if (attempt) verdict.reproduce += " --attempt " + std::to_string(*attempt);
  for (const std::string& fault : faults) verdict.reproduce += " --fault " + ShellQuote(fault);
}

absl::StatusOr<int> PrintVerdict(const Verdict& verdict, bool json, bool strict) {
  RETURN_IF_ERROR(PrintResult(json ? ReportJson(verdict) : VerdictText(verdict, STDOUT_FILENO)));
  WarnOfUnfiredFaults(verdict);
  if (verdict.outcome == Outcome::kUnknown || !verdict.AllFaultsFired()) return kUndecided;
  return verdict.outcome != Outcome::kOk || (strict && !verdict.hazards.empty()) ? kFailureFound
                                                                                 : kPassed;
}

}  // namespace ranktape::cli
