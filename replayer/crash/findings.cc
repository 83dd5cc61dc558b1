#include "replayer/crash/findings.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace ranktape {
namespace {

struct LostInfo {
  const char* what;
  const char* fix;
};
// In the order of Lost.
constexpr LostInfo kLostInfo[] = {
    {"the weights were not restored",
     "Load every parameter from the checkpoint, and save only between steps."},
    {"it made another number of steps",
     "Save the number of finished steps with the weights, and go on from it."},
    {"the optimizer state was not restored",
     "Save the optimizer's state_dict() with the weights, and load it."},
    {"the learning rate was not restored",
     "Save the scheduler's state_dict(), and load it after making the scheduler."},
    {"the random state was not restored",
     "Save each rank's random generators and its place in the data, or seed them from the step."},
    {"the gradients differ with the same weights, as on other data",
     "Save the place in the data, and any buffer or scale that the loss depends on."},
    {"what was not restored does not show",
     "Look for state that the optimizer uses and the checkpoint lacks."},
};

std::string DescribeKill(const FileStop& stop) {
  // In the order of FileMoment.
  constexpr const char* kMoments[] = {"before opening ", "before the rename to ",
                                      "before linking ", "before removing ",
                                      "after opening ",  "while writing "};
  return absl::StrCat("a kill ", kMoments[static_cast<int>(stop.moment)], stop.path);
}

std::vector<CrashFinding::File> FilesOf(const std::vector<DiskEntry>& entries) {
  std::vector<CrashFinding::File> files;
  for (size_t i = 0; i < entries.size(); ++i) {
    const DiskEntry& entry = entries[i];
    const auto is_inside = [&](const DiskEntry& other) {
      return other.path.starts_with(entry.path + "/");
    };
    if (entry.type != std::filesystem::file_type::directory) {
      files.push_back({entry.path, entry.size});
    } else if (std::none_of(entries.begin() + i, entries.end(), is_inside)) {
      files.push_back({entry.path + "/"});
    }
  }
  return files;
}

// A dead rank leaves its peers waiting in any job, and ending them is the launcher's task.
bool HungOfItself(const JobRun& run) {
  const Cause cause = run.verdict.cause;
  return (run.ending == Ending::kHang && !run.has_failed_rank) || cause == Cause::kMismatch ||
         cause == Cause::kDeadlock;
}

class FindingLister {
 public:
  FindingLister(const Resumptions& resumptions, const DiskStates& states, bool counts_steps)
      : resumptions_(resumptions), states_(states), unit_(counts_steps ? "step " : "call ") {}

  void AddRun(const CrashedRun& crashed) {
    if (HungOfItself(crashed.run)) AddHang(crashed);
    const size_t last = crashed.run.points.size() - 1;
    if (crashed.own_restart && crashed.own_restart->failure)
      AddDivergence(crashed, last, *crashed.own_restart);
    uint64_t reached = 0;
    std::optional<size_t> window;  // The first of the failing points in a row.
    for (size_t i = 0; i <= last; ++i) {
      const DiskState state = crashed.run.points[i].state;
      const auto found = resumptions_.find(state);
      if (found == resumptions_.end() && state != DiskStates::kEmpty) continue;
      // The undisturbed run has shown what the job does in an empty folder.
      Resumption resumed = found != resumptions_.end() ? found->second : Resumption{.start = 0};
      if (crashed.started_anew.contains(i)) resumed = crashed.started_anew.at(i);
      const bool falls_back = resumed.RanToEnd() && resumed.start.value_or(reached) < reached;
      const bool fails = falls_back || !resumed.RanToEnd();
      window = fails ? std::optional(window.value_or(i)) : std::nullopt;
      if (crashed.IsOwnPoint(i) && window) AddFailure(crashed, i, *window, resumed, reached);
      if (crashed.IsOwnPoint(i) && !window && resumed.failure) AddDivergence(crashed, i, resumed);
      if (resumed.RanToEnd()) reached = std::max(reached, resumed.start.value_or(0));
    }
  }

  // With no run that went on from a later step, there was none to compare with.
  void AddIfNeverResumed(const CrashedRun& crashed) {
    const auto starts_anew = [](const auto& entry) {
      return entry.second.start == 0 && !entry.second.failure;
    };
    const std::vector<CrashPoint>& points = crashed.run.points;
    if (!std::ranges::all_of(resumptions_, starts_anew) ||
        points.back().state == DiskStates::kEmpty)
      return;
    CrashFinding finding = FindingAt(crashed, points.size() - 1, CrashResult::kLostProgress);
    if (const auto& stop = points[points.size() - std::min<size_t>(2, points.size())].stop)
      std::tie(finding.site, finding.stack) = std::tie(stop->site, stop->stack);
    finding.what = "the job starts from " + unit_ + "0 whatever it has saved";
    finding.fix =
        "Load the newest checkpoint at the start, or name the command that does with --resume.";
    Add("", std::move(finding));
  }

  std::vector<CrashFinding> Take() && {
    std::ranges::stable_sort(findings_, {}, &CrashFinding::result);
    return std::move(findings_);
  }

 private:
  static std::string DescribeCrash(const CrashedRun& crashed, size_t index) {
    const std::optional<FileStop>& stop = crashed.run.points[index].stop;
    const std::string& first = crashed.disturbance.what;
    if (first.empty()) return stop ? DescribeKill(*stop) : "a kill after its last save";
    return stop ? first + " and then " + DescribeKill(*stop) : first;
  }

  CrashFinding FindingAt(const CrashedRun& crashed, size_t index, CrashResult result) const {
    const CrashPoint& point = crashed.run.points[index];
    const Disturbance& disturbance = crashed.disturbance;
    CrashFinding finding{.result = result,
                         .faults = disturbance.faults,
                         .step = point.stop                   ? point.stop->step
                                 : disturbance.faults.empty() ? crashed.run.steps
                                                              : disturbance.step,
                         .files = FilesOf(states_[point.state])};
    if (point.stop) finding.faults.push_back(crashed.kills[index]);
    return finding;
  }

  void Add(const std::string& key, CrashFinding finding) {
    const auto [known, is_new] = places_.try_emplace(Name(finding.result) + key, findings_.size());
    if (is_new) return findings_.push_back(std::move(finding));
    ++findings_[known->second].points;
  }

  void AddHang(const CrashedRun& crashed) {
    const Verdict& verdict = crashed.run.verdict;
    CrashFinding finding = FindingAt(crashed, crashed.run.points.size() - 1, CrashResult::kHang);
    finding.site = verdict.site;
    finding.stack = verdict.stack;
    finding.what =
        "after " + crashed.disturbance.what +
        ", the ranks no longer make the same calls: " + absl::StrJoin(verdict.chain, "; ");
    const bool is_signal = absl::StrJoin(finding.faults, " ").find("signal=") != std::string::npos;
    finding.fix = is_signal ? "Only set a flag in the handler. Agree on it in a collective at each "
                              "step, and then save and exit on all ranks."
                            : verdict.fix;
    Add(is_signal ? "" : finding.site, std::move(finding));
  }

  void AddDivergence(const CrashedRun& crashed, size_t index, const Resumption& resumed) {
    CrashFinding finding = FindingAt(crashed, index, CrashResult::kDiverged);
    finding.site = resumed.load_site;
    finding.stack = resumed.load_stack;
    finding.what = "after " + DescribeCrash(crashed, index) + ", the job finishes with ";
    if (!resumed.divergence) {
      finding.what += "other output: " + resumed.why;
      finding.fix =
          "Save and load all state that training depends on: the step, the optimizer, the random "
          "generators and the place in the data.";
      return Add("", std::move(finding));
    }
    std::vector<std::string> lost;
    std::vector<std::string> fixes;
    for (const Lost one : resumed.divergence->lost) {
      lost.emplace_back(kLostInfo[static_cast<int>(one)].what);
      fixes.emplace_back(kLostInfo[static_cast<int>(one)].fix);
    }
    finding.step = resumed.divergence->step;
    absl::StrAppend(&finding.what, "other weights. They first differ in step ", finding.step, ": ",
                    absl::StrJoin(lost, ", and "));
    finding.fix = absl::StrJoin(fixes, " ");
    Add(lost[0], std::move(finding));
  }

  // The change that made the files as they are at this point.
  static std::optional<FileStop> ChangeBefore(const CrashedRun& crashed, size_t index) {
    const std::vector<CrashPoint>& points = crashed.run.points;
    const std::optional<FileStop>& own = points[index].stop;
    const std::optional<FileStop> previous = index > 0 ? points[index - 1].stop : std::nullopt;
    // A folder is made without a crash point, so it shows only at the first file of its save.
    return own && (!previous || previous->step != own->step) ? own : previous;
  }

  const char* FixFor(const CrashedRun& crashed, size_t window, const FileStop& change) const {
    if (change.moment == FileMoment::kBeforeRemove)
      return "Remove an old checkpoint only when the new one is whole and in its place.";
    const std::vector<DiskEntry>& before =
        states_[crashed.run.points[window - std::min<size_t>(window, 1)].state];
    if (change.moment == FileMoment::kBeforeRename || change.moment == FileMoment::kBeforeLink)
      return "Publish a checkpoint in one rename, and only when all its files are whole.";
    if (std::ranges::count(before, change.path, &DiskEntry::path) > 0 ||
        change.path.find('/') == std::string::npos)
      return "Write to a temporary name in the same folder, then rename it. Do the same for a file "
             "that names the newest checkpoint, and write that last.";
    return "Write the checkpoint under a name that a restart ignores, and rename it when all its "
           "files are whole. Or fall back to the one before.";
  }

  void AddFailure(const CrashedRun& crashed, size_t index, size_t window, const Resumption& resumed,
                  uint64_t reached) {
    const CrashResult result = resumed.RanToEnd() ? CrashResult::kLostProgress
                                                  : resumed.failure.value_or(CrashResult::kHang);
    CrashFinding finding = FindingAt(crashed, index, result);
    if (const std::optional<FileStop> change = ChangeBefore(crashed, window)) {
      std::tie(finding.site, finding.stack) = std::tie(change->site, change->stack);
      finding.fix = FixFor(crashed, window, *change);
    }
    finding.what = "after " + DescribeCrash(crashed, index) + ", the job ";
    if (result == CrashResult::kLostProgress) {
      absl::StrAppend(&finding.what, "starts from ", unit_, resumed.start.value_or(0),
                      ", though it had a checkpoint of ", unit_, reached);
    } else {
      finding.what += (result == CrashResult::kHang ? "hangs when it is started again: "
                                                    : "cannot start again: ") +
                      resumed.why;
      finding.output = resumed.output;
    }
    const std::string site = finding.site;
    Add(site, std::move(finding));
  }

  const Resumptions& resumptions_;
  const DiskStates& states_;
  const std::string unit_;
  std::vector<CrashFinding> findings_;
  std::map<std::string, size_t> places_;
};

}  // namespace

std::vector<CrashFinding> ListFindings(const std::vector<CrashedRun>& runs,
                                       const Resumptions& resumptions, const DiskStates& states,
                                       bool has_own_plan) {
  FindingLister lister(resumptions, states, runs[0].run.steps > 0);
  for (size_t i = has_own_plan ? 1 : 0; i < runs.size(); ++i) lister.AddRun(runs[i]);
  if (!has_own_plan) lister.AddIfNeverResumed(runs[0]);
  return std::move(lister).Take();
}

}  // namespace ranktape
