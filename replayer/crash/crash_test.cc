#include "replayer/crash/crash_test.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/progress.h"
#include "base/words.h"
#include "replayer/crash/findings.h"
#include "replayer/crash/output_lines.h"
#include "replayer/secret_variables.h"
#include "replayer/unattended.h"

namespace ranktape {
namespace {

// With one given crash, so many earlier states show which checkpoint the job had by then.
constexpr size_t kEarlierStates = 4;

class CrashTester {
 public:
  CrashTester(const CrashTest& test, JobRunner& runner)
      : test_(test),
        runner_(runner),
        shared_command_(variables_.Line(test.command)),
        shared_resume_(test.resume.empty() ? "" : variables_.Line({test.resume})) {}

  absl::StatusOr<CrashReport> Run() && {
    RETURN_IF_ERROR(RunUndisturbed());
    if (test_.plan.empty()) {
      const JobRun& run = runs_[0].run;
      disturbances_ = ListDisturbances(run, PointNames(run, second_));
      // The undisturbed run's most urgent points, then the crashes that take two runs, then the
      // rest.
      RETURN_IF_ERROR(ResumePoints(0, 2));
      for (const Disturbance& disturbance : disturbances_) RETURN_IF_ERROR(Disturb(disturbance));
      for (size_t i = 0; i < runs_.size(); ++i) RETURN_IF_ERROR(ResumePoints(i, SIZE_MAX));
    } else {
      RETURN_IF_ERROR(
          Disturb({TextsOf(test_.plan), "the fault " + absl::StrJoin(TextsOf(test_.plan), " and "),
                   test_.plan[0].fault.step}));
      RETURN_IF_ERROR(ResumeEarlierStates());
    }
    RETURN_IF_ERROR(StartAnewBeforeFirstCheckpoint());
    Report();
    return std::move(report_);
  }

 private:
  absl::StatusOr<JobRun> RunOnce(const char* doing) {
    test_.progress(doing, 0, 0);
    const uint64_t began = Now();
    ASSIGN_OR_RETURN(JobRun run, runner_.Start({}));
    runner_.ExpectToTake(Now() - began);
    if (!run.Finished()) {
      ProgressLine::Erase();
      std::fprintf(stderr, "%s\n", TailOf(run.log, variables_.masker()).c_str());
      return CannotRun("crash-test needs a job that passes, and with no crash " +
                       Masked(WhyFailed(run)));
    }
    const auto writes = [](const CrashPoint& point) { return point.state != DiskStates::kEmpty; };
    if (std::ranges::none_of(run.points, writes)) {
      return CannotRun(
          "the job saved nothing under $RANKTAPE_SCRATCH. Keep its checkpoints there, and put the "
          "command in quotes so that your shell does not expand the name: sh -c 'train --out "
          "$RANKTAPE_SCRATCH'");
    }
    return run;
  }

  absl::Status RunUndisturbed() {
    ASSIGN_OR_RETURN(JobRun first, RunOnce("running the job undisturbed"));
    if (!test_.compare.empty()) {
      ASSIGN_OR_RETURN(results_, PickResults(test_.compare, first.log));
      if (results_.empty()) return CannotRun("no line of the job's output matches --compare");
      // Each rank may print one, in any order.
      results_.erase(
          results_.begin(),
          results_.end() - std::min<size_t>(results_.size(), std::max(first.verdict.ranks, 1)));
    }
    ASSIGN_OR_RETURN(second_, RunOnce("running it again, to see whether it repeats"));
    reference_ = {first.digests, second_.digests};
    std::vector<std::string> compared;
    if (const std::optional<uint64_t> step = reference_.FirstDisagreement()) {
      report_.notes.push_back(
          absl::StrCat("two undisturbed runs already differ in their weights, from step ", *step,
                       " on, so weights were not compared. Seed every generator, and use "
                       "deterministic algorithms"));
    } else if (!reference_.empty()) {
      compared.emplace_back("weights");
    } else if (results_.empty()) {
      report_.notes.emplace_back(
          "the job made no step of a PyTorch optimizer, so its result was not checked; name a line "
          "of its output with --compare");
    }
    if (OtherOutput(second_)) {
      report_.notes.emplace_back(
          "two undisturbed runs already differ in the output that --compare picks, so it was not "
          "compared");
      results_.clear();
    }
    if (!results_.empty()) compared.emplace_back("output");
    if (first.steps + first.calls == 0)
      report_.notes.emplace_back(
          "the job shows no steps and no calls, so lost progress could not be seen");
    report_.compared = absl::StrJoin(compared, " and ");
    AddRun({}, std::move(first));
    return absl::OkStatus();
  }

  void AddRun(Disturbance disturbance, JobRun run) {
    CrashedRun& crashed = runs_.emplace_back(CrashedRun{std::move(disturbance), std::move(run)});
    const PointNames names(crashed.run, second_);
    for (size_t i = 0; i < crashed.run.points.size(); ++i) crashed.kills.push_back(names.KillAt(i));
    const JobRun& own = crashed.run;
    if (own.Finished() && own.verdict.attempts > 1) crashed.own_restart = Judge(own);
  }

  bool HasBudget() const { return resumptions_.size() < test_.budget; }

  void ShowProgress(const std::string& doing) const {
    std::set<DiskState> states;
    for (const CrashedRun& crashed : runs_) {
      for (const CrashPoint& point : crashed.run.points) states.insert(point.state);
    }
    const size_t planned =
        test_.plan.empty() ? std::min(states.size() - 1, test_.budget) + disturbances_.size() : 0;
    const size_t done = runner_.runs() - 2;
    test_.progress(doing, done, std::max(planned, done + 1));
  }

  absl::Status Disturb(const Disturbance& disturbance) {
    if (!HasBudget()) {
      ++report_.untried;
      return absl::OkStatus();
    }
    ShowProgress(disturbance.what);
    ASSIGN_OR_RETURN(const Plan plan, ParsePlan(disturbance.faults));
    ASSIGN_OR_RETURN(JobRun run, runner_.Start(plan));
    // The first may end the job before the others are due.
    if (std::ranges::none_of(run.verdict.faults, &FaultStatus::fired)) {
      const std::string note = "the fault \"" + disturbance.faults[0] + "\" never fired";
      if (!test_.plan.empty()) return CannotRun(note);
      report_.notes.push_back(note);
      return absl::OkStatus();
    }
    AddRun(disturbance, std::move(run));
    return Resume(runs_.back().run.points.back().state, disturbance.what);
  }

  absl::Status ResumePoints(size_t run, size_t least_urgent) {
    const CrashedRun& crashed = runs_[run];
    const std::vector<size_t> urgency = UrgencyOf(crashed.run.points);
    std::multimap<size_t, size_t> order;
    for (size_t i = 0; i < urgency.size(); ++i) {
      if (urgency[i] <= least_urgent && crashed.IsOwnPoint(i)) order.emplace(urgency[i], i);
    }
    for (const auto& [ignored, i] : order)
      RETURN_IF_ERROR(Resume(crashed.run.points[i].state,
                             crashed.kills[i].empty() ? "its end" : crashed.kills[i]));
    return absl::OkStatus();
  }

  // The states between the saves that came last, in which each of them was whole.
  absl::Status ResumeEarlierStates() {
    const std::vector<CrashPoint>& points = runs_.back().run.points;
    const size_t most = resumptions_.size() + kEarlierStates;
    for (size_t i = points.size() - 1; i-- > 0 && resumptions_.size() < most;) {
      const FileStop stop = points[i].stop.value_or(FileStop{});
      const bool begins_save = i == 0 || points[i - 1].stop.value_or(stop).step != stop.step;
      if (begins_save || stop.moment == FileMoment::kBeforeRemove ||
          (runs_[0].run.steps == 0 && stop.moment == FileMoment::kBeforeOpen))
        RETURN_IF_ERROR(Resume(points[i].state, "an earlier save"));
    }
    return absl::OkStatus();
  }

  absl::Status Resume(DiskState state, const std::string& after) {
    // The undisturbed run began there.
    if (state == DiskStates::kEmpty || resumptions_.contains(state) || !HasBudget())
      return absl::OkStatus();
    ShowProgress("resuming after " + after);
    ASSIGN_OR_RETURN(
        const JobRun run,
        runner_.Resume(
            state, test_.resume.empty() ? test_.command : Command{"/bin/sh", "-c", test_.resume}));
    // These are the shell's codes.
    if (!test_.resume.empty() && run.verdict.ranks == 0 &&
        (run.exit_code == 126 || run.exit_code == 127))
      return BadInput("--resume: the shell could not run it: " +
                      TailOf(run.log, variables_.masker()));
    resumptions_[state] = Judge(run);
    return absl::OkStatus();
  }

  // Until there is a checkpoint that `--resume` can use, people start the job anew.
  absl::Status StartAnewBeforeFirstCheckpoint() {
    const auto works = [](const auto& entry) { return entry.second.RanToEnd(); };
    if (test_.resume.empty() || (test_.plan.empty() && std::ranges::none_of(resumptions_, works)))
      return absl::OkStatus();
    uint64_t first_usable = UINT64_MAX;
    Resumptions anew;
    for (CrashedRun& crashed : runs_) {
      for (size_t i = 0; i < crashed.run.points.size(); ++i) {
        const CrashPoint& point = crashed.run.points[i];
        const auto resumed = resumptions_.find(point.state);
        if (resumed == resumptions_.end()) continue;
        const uint64_t step = point.stop ? point.stop->step : crashed.run.steps;
        if (works(*resumed)) first_usable = std::min(first_usable, step);
        if (works(*resumed) || step > first_usable) break;
        if (!anew.contains(point.state)) {
          ShowProgress("starting anew before the first checkpoint");
          ASSIGN_OR_RETURN(const JobRun run, runner_.Resume(point.state, test_.command));
          anew[point.state] = Judge(run);
        }
        crashed.started_anew[i] = anew[point.state];
      }
    }
    return absl::OkStatus();
  }

  static std::string WhyFailed(const JobRun& run) {
    const Outcome outcome = run.verdict.outcome;
    if (outcome != Outcome::kOk && outcome != Outcome::kUnknown) return run.verdict.summary;
    return run.ending ? "it did not finish in time"
                      : absl::StrCat("it exited with code ", run.exit_code);
  }

  // How the run's result differs from the undisturbed run's, if it does.
  std::optional<std::string> OtherOutput(const JobRun& run) const {
    if (results_.empty()) return std::nullopt;
    const std::vector<std::string> own = PickResults(test_.compare, run.log).value_or(results_);
    // A job that had finished has nothing left to print.
    if (own.empty() ? run.steps == 0 : std::ranges::count(results_, own.back()) > 0)
      return std::nullopt;
    return absl::StrCat(own.empty() ? "nothing" : Quoted(own.back()), " in place of ",
                        Quoted(results_.back()));
  }

  Resumption Judge(const JobRun& run) {
    Resumption resumed{.load_site = run.load_site, .load_stack = run.load_stack};
    if (!run.Finished()) {
      resumed.failure =
          run.ending && !run.has_failed_rank ? CrashResult::kHang : CrashResult::kCannotResume;
      resumed.why = WhyFailed(run);
      resumed.output = TailOf(run.log, variables_.masker());
      return resumed;
    }
    const JobRun& whole = runs_[0].run;
    resumed.start = reference_.StartOf(run.digests);
    if (!resumed.start && whole.steps > 0)
      resumed.start = whole.steps - std::min(whole.steps, run.steps);
    if (!resumed.start && whole.calls > 0)
      resumed.start = whole.calls - std::min(whole.calls, run.calls);
    resumed.divergence = reference_.Compare(run.digests);
    resumed.why = OtherOutput(run).value_or("");
    if (resumed.divergence || !resumed.why.empty()) resumed.failure = CrashResult::kDiverged;
    return resumed;
  }

  std::string Masked(const std::string& text) {
    return variables_.masker().Mask(
        absl::StrReplaceAll(text, {{runner_.scratch(), "$RANKTAPE_SCRATCH"}}), TextKind::kName);
  }

  std::string Reproduction(const CrashFinding& finding) const {
    Command words = {"ranktape", "crash-test"};
    for (const std::string& word : SimulationOptions(test_.simulation)) words.push_back(word);
    if (!test_.compare.empty()) words.insert(words.end(), {"--compare", test_.compare});
    if (test_.grace_ns != CrashTest::kDefaultGrace)
      words.insert(words.end(), {"--grace", absl::StrCat(test_.grace_ns / kMillisecond, "ms")});
    for (const std::string& fault : finding.faults) words.insert(words.end(), {"--fault", fault});
    // The job's end is the first point.
    if (finding.faults.empty()) words.insert(words.end(), {"--budget", "1"});
    std::string start = test_.folder.empty() ? "" : "cd " + ShellQuote(test_.folder) + " && ";
    Command variables = {"env"};
    std::ranges::copy_if(test_.environment, std::back_inserter(variables),
                         [](const std::string& one) { return !one.starts_with("PATH="); });
    if (variables.size() > 1) start += SecretVariables().Line(variables) + " ";
    return absl::StrCat(start, ShellLine(words), shared_resume_.empty() ? "" : " --resume ",
                        shared_resume_, " -- ", shared_command_);
  }

  void Report() {
    report_.findings = ListFindings(runs_, resumptions_, runner_.states(), !test_.plan.empty());
    for (CrashFinding& finding : report_.findings) {
      finding.what = Masked(finding.what);
      finding.output = Masked(finding.output);
      finding.reproduce = Reproduction(finding);
    }
    for (size_t run = test_.plan.empty() ? 0 : 1; run < runs_.size(); ++run) {
      const std::vector<CrashPoint>& points = runs_[run].run.points;
      for (size_t i = test_.plan.empty() ? 0 : points.size() - 1; i < points.size(); ++i) {
        const bool is_tried =
            points[i].state == DiskStates::kEmpty || resumptions_.contains(points[i].state);
        if (runs_[run].IsOwnPoint(i)) ++(is_tried ? report_.points : report_.untried);
      }
    }
    report_.states = resumptions_.size();
    report_.runs = runner_.runs();
    report_.steps = runs_[0].run.steps;
    report_.engine = runs_[0].run.verdict.engine;
  }

  const CrashTest& test_;
  JobRunner& runner_;
  SecretVariables variables_;
  const std::string shared_command_;
  const std::string shared_resume_;
  std::vector<CrashedRun> runs_;  // The first is undisturbed.
  JobRun second_;
  Reference reference_{{}, {}};
  std::vector<std::string> results_;  // What `--compare` picked last. Empty if it is not used.
  std::vector<Disturbance> disturbances_;
  Resumptions resumptions_;
  CrashReport report_;
};

}  // namespace

absl::StatusOr<CrashReport> RunCrashTest(const CrashTest& test) {
  RETURN_IF_ERROR(PickResults(test.compare, "").status());
  ASSIGN_OR_RETURN(const std::unique_ptr<JobRunner> runner, JobRunner::Create(test));
  return CrashTester(test, *runner).Run();
}

}  // namespace ranktape
