#include "analysis/diagnosis/diagnosis.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "analysis/diagnosis/errors/memory.h"
#include "analysis/diagnosis/errors/resume.h"
#include "analysis/diagnosis/first_cause.h"
#include "analysis/diagnosis/gaps.h"
#include "analysis/diagnosis/hazards.h"
#include "analysis/diagnosis/waits/waits.h"

namespace ranktape {
namespace {

std::string StateOf(const End& end, bool is_blocked) {
  if (end.how == End::How::kKilled) return "killed";
  if (end.how == End::How::kExited) return end.code == 0 ? "finished" : "failed";
  if (is_blocked) return "waiting";
  return end.how == End::How::kBusy ? "busy" : end.how == End::How::kCut ? "cut" : "running";
}

bool IsUnfinishedCommand(const Program& program) {
  return program.is_command && !program.end.IsGone();
}

// The function that a limit of the simulator shows in means little to whoever wrote the job.
std::string DescribeLimits(const std::vector<std::string>& calls) {
  const auto any = [&](std::string_view start) {
    return std::ranges::any_of(calls, [&](const auto& call) { return call.starts_with(start); });
  };
  std::string text = "the job needs what the simulator lacks: " + absl::StrJoin(calls, ", ");
  if (any("cuGetExportTable")) {
    text += ". A static CUDA runtime asks for that; link with -cudart shared";
  } else if (any("cudaLaunchKernel") || any("cuLaunch") || any("cuModule") || any("cuLibrary")) {
    text +=
        ". It cannot run custom or Triton kernels; TORCHDYNAMO_DISABLE=1 turns torch.compile off";
  }
  return text;
}

std::vector<Progress> ListProgress(const Job& job, const WaitGraph& graph) {
  std::vector<Progress> list;
  std::map<std::tuple<uint64_t, uint64_t, std::string, std::string, std::string>, size_t> rows;
  const Devices& devices = graph.devices();
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const End& end = job.programs[rank].end;
    const Counts counts = CountsBefore(job, {static_cast<size_t>(rank), SIZE_MAX});
    Progress progress{.calls = counts.calls,
                      .steps = counts.steps,
                      .completed = counts.calls - devices.CountUnconfirmed(rank),
                      .state = StateOf(end, graph.BlockedIn(rank).has_value())};
    if (const auto call = graph.OldestUnfinished(rank); call && !end.IsGone()) {
      const Action& action = graph.devices().ActionOf(*call);
      progress.op = action.act == Act::kCall   ? Info(action.Shown()).name
                    : action.act == Act::kInit ? "init"
                                               : "split";
      progress.site = job.texts[action.site];
    }
    const auto [row, is_new] = rows.try_emplace(
        {progress.calls, progress.steps, progress.state, progress.op, progress.site}, list.size());
    if (is_new) list.push_back(progress);
    Progress& alike = list[row->second];
    alike.ranks.push_back(rank);
    alike.completed = std::min(alike.completed, progress.completed);
  }
  return list;
}

class Diagnosis {
 public:
  explicit Diagnosis(const History& history)
      : history_(history),
        job_(history.job),
        graph_(job_, job_.rendezvous),
        files_(job_),
        ordering_(job_, files_) {}

  Verdict Run() {
    verdict_ = {.ranks = job_.ranks,
                .progress = ListProgress(job_, graph_),
                .faults = history_.faults,
                .notes = DescribeCaveats(history_.notices),
                .engine = history_.engine,
                .attempt = history_.attempt,
                .attempts = history_.attempts,
                .libraries = history_.libraries};
    if (!history_.unsupported.empty()) {
      Undecided(DescribeLimits(history_.unsupported));
    } else if (const std::optional<Finding> finding =
                   FindFirstCause(history_, graph_, files_, ordering_)) {
      Adopt(*finding);
    } else if (!history_.gaps.empty()) {
      const bool waits = history_.engine == "imported" && history_.stalled;
      Undecided((waits ? "ranks wait in calls that never finished, and " : "") +
                DescribeCaveat(history_.gaps[0]));
      if (history_.lacks == std::set{Lack::kUnread}) AddHazards();
    } else if (const std::vector<Rank> open = RanksWithoutEnd(job_); !open.empty()) {
      Undecided("nothing had failed where the tape stops, and it does not show how " +
                NameRanks(open) + " would have gone on");
      AddHazards();
    } else if (job_.ranks == 0 && std::ranges::any_of(job_.programs, IsUnfinishedCommand)) {
      Undecided("the command had no ranks, and was still running where the tape stops");
    } else {
      verdict_.summary = job_.ranks == 0 ? "the command finished, and had no ranks"
                         : history_.engine == "imported"
                             ? "the ranks' calls agree, and the input shows no failure"
                             : "every rank finished";
      AddHazards();
    }
    for (const std::string& gap : DescribeCaveats(history_.gaps)) {
      if (!verdict_.summary.ends_with(gap)) verdict_.notes.push_back(gap);
    }
    WeighEvidence();
    if (history_.ranks_are_nameless) NameNoRank();
    return std::move(verdict_);
  }

 private:
  void Undecided(const std::string& why) {
    verdict_.outcome = Outcome::kUnknown;
    verdict_.cause = Cause::kUnknown;
    verdict_.summary = why;
    verdict_.chain = DescribeWaits(job_, graph_);
    verdict_.chain.insert(verdict_.chain.begin(), why);
  }

  void NameNoRank() {
    verdict_.culprits.clear();
    absl::StrReplaceAll({{"rank 0", "a rank"}}, &verdict_.summary);
    for (std::string& line : verdict_.chain) absl::StrReplaceAll({{"rank 0", "a rank"}}, &line);
  }

  void AddHazards() {
    if (history_.has_holes) return;
    verdict_.hazards = FindCallHazards(job_);
    for (Hazard& hazard : FindFileHazards(job_, files_, ordering_))
      verdict_.hazards.push_back(std::move(hazard));
    if (ordering_.gave_up())
      verdict_.notes.emplace_back(
          "so many processes share files that not all were checked for hazards");
  }

  // Ranks whose part is unknown could hold an earlier cause, or overturn a majority.
  void WeighEvidence() {
    std::vector<Rank> unseen;
    for (Rank rank = 0; rank < job_.ranks; ++rank) {
      const Program& program = job_.programs[rank];
      const bool is_absent = history_.reenacted ? !graph_.BlockedIn(rank) : program.process == 0;
      if (program.end.how == End::How::kCut && is_absent) unseen.push_back(rank);
    }
    const bool is_partial = StartsLate() || history_.lacks.contains(Lack::kRestOfRun);
    verdict_.is_confident =
        unseen.empty() && history_.gaps.empty() && !is_partial && verdict_.cause != Cause::kUnknown;
    if (verdict_.is_confident || verdict_.cause == Cause::kUnknown) return;
    verdict_.notes.push_back(
        absl::StrCat("confidence is low: ",
                     !unseen.empty() ? "the tape lacks " + NameRanks(unseen) + ", wholly or in part"
                     : history_.gaps.empty() ? "the input holds only a part of the run"
                                             : "the tape is incomplete",
                     verdict_.outcome == Outcome::kOk ? ", and a failure" : ", and the first cause",
                     " may lie in what is missing"));
  }

  // Whether the run's older calls are only counted. A replay has the counts of its source.
  bool StartsLate() const {
    const auto omits = [](const Program& program) {
      return program.actions.Any(AnyOf(Act::kOmittedCalls));
    };
    const auto lacks = [&](Lack lack) { return history_.lacks.contains(lack); };
    const bool may_omit = history_.reenacted ? verdict_.outcome == Outcome::kOk
                                             : lacks(Lack::kUnread) || lacks(Lack::kBrokenFile);
    return lacks(Lack::kOldHistory) || (may_omit && std::ranges::any_of(job_.programs, omits));
  }

  // Ranks that fell out of step before the history starts seem to do so in its first steps.
  void ForgetStepAtStart(const Finding& finding) {
    constexpr uint64_t kFirstSteps = 2;
    if (finding.cause != Cause::kMissingCall && finding.cause != Cause::kExtraCall) return;
    if (!verdict_.step || history_.reenacted || !StartsLate()) return;
    const Actions& actions = job_.programs[finding.where.program].actions;
    const std::vector<size_t> omitted = actions.Find(AnyOf(Act::kOmittedCalls, Act::kOmittedSteps));
    if (omitted.empty() ||
        *verdict_.step > actions.CountsBefore(omitted.back() + 1).steps + kFirstSteps)
      return;
    verdict_.notes.push_back(absl::StrCat("the ranks fell out of step in step ", *verdict_.step,
                                          " or in an earlier one, whose calls are only counted"));
    verdict_.step.reset();
  }

  // The second look at the one finding that matters.
  void Deepen(Finding& finding) {
    const Position where = finding.where;
    const Actions* actions =
        where.program < job_.programs.size() ? &job_.programs[where.program].actions : nullptr;
    if (actions == nullptr) return;
    if (finding.cause == Cause::kException && where.action >= actions->size())
      TraceShapeError(job_, finding);
    if (finding.cause == Cause::kOom && job_.IsRank(where.program) &&
        where.action < actions->size() && actions->Peek(where.action).act == Act::kAlloc)
      verdict_.memory = ExplainMemory(history_, finding);
    verdict_.blames_earlier_run = job_.programs[where.program].is_earlier;
  }

  void Adopt(Finding finding) {
    Deepen(finding);
    const bool hangs = graph_.AnyStuck() && !history_.has_holes;
    verdict_.outcome = history_.ended_by_launcher || history_.peers_failed ? Outcome::kCrash
                       : hangs                                             ? Outcome::kHang
                                                                           : finding.outcome;
    const bool may_go_on = history_.is_running && history_.stalled && !history_.gave_up &&
                           (!hangs || graph_.OnlyBusyRanksAreMissing());
    if (may_go_on && verdict_.outcome == Outcome::kHang) verdict_.outcome = Outcome::kUnknown;
    // A reader on the side may die of a torn file while the job itself finishes.
    if (verdict_.outcome == Outcome::kCrash && finding.cause == Cause::kTornRead &&
        !HasFailed(job_)) {
      verdict_.outcome = Outcome::kCorruption;
    }
    verdict_.cause = finding.cause;
    const std::set<Rank> culprits(finding.culprits.begin(), finding.culprits.end());
    verdict_.culprits.assign(culprits.begin(), culprits.end());
    verdict_.site = job_.texts[finding.site];
    if (job_.IsRank(finding.where.program) && (!culprits.empty() || finding.site != 0)) {
      verdict_.step = CountsBefore(job_, finding.where).steps;
    }
    if (!culprits.empty() || finding.site != 0 || finding.where.action != 0)
      verdict_.where = {finding.where.program, finding.where.action};
    ForgetStepAtStart(finding);
    // Most of other tools' files have no steps.
    if (history_.engine == "imported" && verdict_.step == 0) verdict_.step.reset();
    verdict_.stack = absl::StrSplit(job_.texts[finding.stack], '\n', absl::SkipEmpty());
    verdict_.chain = finding.chain;
    verdict_.fix = !finding.fix.empty() ? finding.fix : UsualFix(finding.cause);
    std::vector<Rank> others = verdict_.culprits;
    if (finding.are_alike) std::erase(others, job_.RankOf(finding.where.program));
    if (finding.are_alike && !others.empty())
      verdict_.chain.push_back("the same happened to " + NameRanks(others));
    if (hangs) {
      for (std::string& line : DescribeWaits(job_, graph_, verdict_.culprits))
        verdict_.chain.push_back(std::move(line));
    }
    if (history_.peers_failed)
      verdict_.chain.emplace_back("Gloo then failed these waits, having lost a peer");
    if (history_.ended_by_launcher) verdict_.chain.emplace_back("the other ranks were then ended");
    if (history_.gave_up) verdict_.chain.emplace_back("a timeout or a signal then ended the job");
    verdict_.chain.insert(verdict_.chain.end(), finding.asides.begin(), finding.asides.end());
    verdict_.summary = !finding.summary.empty() ? finding.summary
                       : verdict_.chain.empty() ? "ranks wait in vain"
                                                : verdict_.chain[0];
  }

  const History& history_;
  const Job& job_;
  WaitGraph graph_;
  FileUses files_;
  Ordering ordering_;
  Verdict verdict_;
};

}  // namespace

Verdict Diagnose(const History& history) { return Diagnosis(history).Run(); }

}  // namespace ranktape
