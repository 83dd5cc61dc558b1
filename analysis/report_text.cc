#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "analysis/finding.h"
#include "analysis/report.h"
#include "tape/words.h"

namespace ranktape {
namespace {

constexpr size_t kMaxRows = 12;

constexpr size_t kMaxFrames = 12;

// The job stands still, and may yet go on.
bool IsStall(const Verdict& verdict) {
  return verdict.outcome == Outcome::kUnknown && verdict.cause != Cause::kUnknown;
}

std::string Headline(const Verdict& verdict) {
  constexpr const char* kOpenings[] = {"OK", "HANG", "CRASH", "CORRUPTION", "UNKNOWN"};
  return absl::StrCat(IsStall(verdict) ? "STALL" : kOpenings[static_cast<int>(verdict.outcome)],
                      ": ", verdict.summary, ".");
}

const char* UsualFix(Cause cause) {
  switch (cause) {
    case Cause::kOom:
      return "Use less memory, or let all ranks agree before any skips a batch.";
    case Cause::kTornRead:
      return "Write to a temporary name in the same folder, then rename it.";
    case Cause::kRankDeath:
      return "Find what killed the process. Its peers need a launcher or a timeout to end them.";
    case Cause::kEarlyExit:
    case Cause::kMissingCall:
    case Cause::kExtraCall:
      return "Make every rank of a group issue the same calls, also at the end of its data.";
    case Cause::kMismatch:
      return "Give the call the same kind, size, type, root and reduction on every rank.";
    case Cause::kDeadlock:
      return "Issue calls in one order on all ranks, and batch sends with their receives.";
    default:
      return nullptr;
  }
}

const char* EngineName(const std::string& engine) {
  if (engine == "sim") return "the simulator";
  if (engine == "model") return "the model";
  return engine == "gpu" ? "GPUs" : "CPUs";
}

std::vector<std::string> ProgressTable(const Verdict& verdict) {
  int width = 5;
  const size_t rows = std::min(verdict.progress.size(), kMaxRows);
  for (size_t i = 0; i < rows; ++i)
    width = std::max<int>(width, FormatRanks(verdict.progress[i].ranks).size());
  std::vector<std::string> lines = {
      absl::StrFormat("  %-*s  %6s  %6s  state", width, "ranks", "calls", "steps")};
  for (size_t i = 0; i < rows; ++i) {
    const Progress& row = verdict.progress[i];
    std::string state = row.state;
    if (!row.op.empty())
      state += row.state == "waiting" ? " in " + row.op : ", with " + row.op + " unfinished";
    if (!row.site.empty()) state += " at " + row.site;
    lines.push_back(absl::StrFormat("  %-*s  %6d  %6d  %s", width, FormatRanks(row.ranks),
                                    row.calls, row.steps, state));
  }
  if (rows < verdict.progress.size()) {
    lines.push_back(
        absl::StrCat("  and ", verdict.progress.size() - rows, " more rows; see --json"));
  }
  return lines;
}

}  // namespace

std::vector<std::string> DescribeStack(const std::vector<std::string>& frames) {
  std::vector<std::string> lines;
  for (size_t i = 0; i < frames.size(); ++i) {
    // The user's own code is mostly at the outer end.
    const bool is_shown = i < kMaxFrames / 2 || i + kMaxFrames / 2 >= frames.size();
    if (is_shown) lines.push_back(absl::StrReplaceAll(frames[i], {{"\t", " in "}}));
    if (!is_shown && i == kMaxFrames / 2)
      lines.push_back(absl::StrCat("(", frames.size() - kMaxFrames, " more)"));
  }
  return lines;
}

std::string DescribeLibrary(const Library& library) {
  return library.path +
         (!library.found            ? " was not found"
          : library.version.empty() ? ""
                                    : " " + library.version) +
         (library.ranks.empty() ? "" : ", on " + NameRanks(library.ranks));
}

std::string ReportText(const Verdict& verdict) {
  std::vector<std::string> lines = {Headline(verdict), ""};
  const auto field = [&](const char* name, const std::string& value) {
    lines.push_back(absl::StrFormat("  %-10s %s", name, value));
  };
  if (verdict.chain.size() > 1) {
    for (size_t i = 0; i < verdict.chain.size(); ++i)
      lines.push_back(absl::StrCat("  ", i + 1, ". ", verdict.chain[i]));
    lines.emplace_back();
  }
  if (verdict.ranks > 0) {
    for (std::string& line : ProgressTable(verdict)) lines.push_back(std::move(line));
    lines.emplace_back();
  }
  if (IsStall(verdict) ||
      (verdict.outcome != Outcome::kOk && verdict.outcome != Outcome::kUnknown)) {
    field("cause", Name(verdict.cause));
    field("culprit",
          verdict.culprits.empty() ? "no rank is singled out" : NameRanks(verdict.culprits));
    if (!verdict.site.empty()) field("site", verdict.site);
    if (verdict.step) field("step", absl::StrCat(*verdict.step));
    if (const char* fix = UsualFix(verdict.cause)) field("usual fix", fix);
  }
  if (verdict.cause == Cause::kStall) {
    const char* name = "stack";
    for (const std::string& frame : DescribeStack(verdict.stack))
      field(std::exchange(name, ""), frame);
  }
  const bool blames_library = verdict.cause == Cause::kNcclError ||
                              verdict.cause == Cause::kDeviceError ||
                              verdict.cause == Cause::kTransport;
  for (const Library& library : verdict.libraries) {
    // Frameworks look for a driver even where they need none.
    if (verdict.engine == "cpu" && library.path.starts_with("libcuda.")) continue;
    if (library.found ? blames_library : verdict.outcome != Outcome::kOk)
      field("library", DescribeLibrary(library));
  }
  for (const Hazard& hazard : verdict.hazards)
    field("hazard", Name(hazard.cause) + ": " + hazard.what);
  for (const FaultStatus& fault : verdict.faults) {
    field("fault",
          fault.text + (fault.fired ? "" : "   NEVER FIRED: the run did not reach that position"));
  }
  for (const std::string& note : verdict.notes) field("note", note);
  field("ran on", EngineName(verdict.engine));
  field("signature", verdict.Signature());

  std::string text;
  for (const std::string& line : lines) text += Printable(line) + "\n";
  return text;
}

}  // namespace ranktape
