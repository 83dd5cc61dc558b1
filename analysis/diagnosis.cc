#include "analysis/diagnosis.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "analysis/divergence.h"
#include "analysis/errors.h"
#include "analysis/torn_reads.h"
#include "analysis/waits.h"

namespace ranktape {
namespace {

std::string StateOf(const End& end, bool is_blocked) {
  if (end.how == End::How::kKilled) return "killed";
  if (end.how == End::How::kExited) return end.code == 0 ? "finished" : "failed";
  if (is_blocked) return "waiting";
  return end.how == End::How::kBusy ? "busy" : end.how == End::How::kCut ? "cut" : "running";
}

std::vector<Progress> ListProgress(const Job& job, const WaitGraph& graph) {
  std::vector<Progress> list;
  std::map<std::tuple<uint64_t, uint64_t, std::string, std::string, std::string>, size_t> rows;
  const Devices& devices = graph.devices();
  std::vector<uint64_t> unconfirmed(job.ranks);
  for (const Devices::Call& call : devices.calls()) {
    const bool is_call = devices.channels()[call.channel].purpose <= Devices::Purpose::kMessages;
    if (is_call && !devices.batches()[call.batch].confirmed &&
        devices.ActionOf(call).CountsAsCall())
      ++unconfirmed[call.rank];
  }
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const End& end = job.programs[rank].end;
    const Counts counts = CountsBefore(job, {static_cast<size_t>(rank), SIZE_MAX});
    Progress progress{.calls = counts.calls,
                      .steps = counts.steps,
                      .completed = counts.calls - unconfirmed[rank],
                      .state = StateOf(end, graph.BlockedIn(rank) != nullptr)};
    if (const Devices::Call* call = graph.OldestUnfinished(rank);
        call != nullptr && !end.IsGone()) {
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
      : history_(history), job_(history.job), graph_(job_, job_.rendezvous) {}

  Verdict Run() {
    verdict_ = {.ranks = job_.ranks,
                .progress = ListProgress(job_, graph_),
                .faults = history_.faults,
                .notes = history_.notices,
                .engine = history_.engine,
                .attempt = history_.attempt,
                .attempts = history_.attempts,
                .libraries = history_.libraries};
    if (!history_.unsupported.empty()) {
      Undecided("the job needs what the simulator lacks: " +
                absl::StrJoin(history_.unsupported, ", "));
    } else if (const std::optional<Finding> finding = FirstCause()) {
      Adopt(*finding);
    } else if (!history_.gaps.empty()) {
      Undecided(history_.gaps[0]);
    } else if (const std::vector<Rank> open = RanksWithoutEnd(); !open.empty()) {
      Undecided("nothing had failed where the tape stops, and it does not show how " +
                NameRanks(open) + " would have gone on");
    } else {
      verdict_.summary =
          job_.ranks == 0 ? "the command finished, and had no ranks" : "every rank finished";
      if (std::optional<Hazard> hazard = FindSendHazard(job_)) verdict_.hazards.push_back(*hazard);
    }
    for (const std::string& gap : history_.gaps) {
      if (gap != verdict_.summary) verdict_.notes.push_back(gap);
    }
    return std::move(verdict_);
  }

 private:
  std::vector<Rank> RanksWithoutEnd() const {
    std::vector<Rank> ranks;
    for (Rank rank = 0; rank < job_.ranks; ++rank) {
      if (!job_.programs[rank].end.IsGone()) ranks.push_back(rank);
    }
    return ranks;
  }

  bool JobFailed() const {
    for (size_t p = 0; p < job_.programs.size(); ++p) {
      if ((job_.IsRank(p) || job_.programs[p].is_command) && job_.programs[p].end.Failed())
        return true;
    }
    return false;
  }

  void Undecided(const std::string& why) {
    verdict_.outcome = Outcome::kUnknown;
    verdict_.cause = Cause::kUnknown;
    verdict_.summary = why;
    verdict_.chain = DescribeWaits(job_, graph_);
    verdict_.chain.insert(verdict_.chain.begin(), why);
  }

  // In a live job the clock says what came first. In a replay, only the programs do.
  auto Order(const Finding& finding) const {
    const Counts counts = history_.reenacted ? CountsBefore(job_, finding.where) : Counts{};
    return std::tuple(finding.cause == Cause::kUnknown, finding.outcome == Outcome::kCorruption,
                      history_.reenacted ? counts.steps : finding.time, finding.cause, counts.calls,
                      finding.where.program);
  }

  // Failures of ranks. Those that fail alike, each on its own, are all culprits.
  void AddFailures(std::vector<Finding>& findings) const {
    std::set<size_t> explained;
    for (const Finding& finding : findings)
      explained.insert(finding.victims.begin(), finding.victims.end());
    std::map<std::tuple<Cause, TextId, int>, size_t> alike;
    for (Rank rank = 0; rank < job_.ranks; ++rank) {
      const End& end = job_.programs[rank].end;
      if (!end.Failed() || explained.contains(rank)) continue;
      const Finding finding = ExplainFailure(history_, rank);
      // Of a death, only the last recorded site is known, and that depends on timing.
      const bool shares_end = finding.cause == Cause::kRankDeath ||
                              (finding.cause == Cause::kException && SharesProcess(rank));
      const TextId site = shares_end ? 0 : finding.site;
      const auto [entry, is_new] =
          alike.try_emplace({finding.cause, site, end.code}, findings.size());
      if (is_new) {
        findings.push_back(finding);
      } else if (Finding& first = findings[entry->second]; finding.cause != Cause::kUnknown) {
        first.culprits.push_back(rank);
        first.time = std::min(first.time, finding.time);
      }
    }
  }

  bool SharesProcess(Rank rank) const {
    const ProcessId process = job_.programs[rank].process;
    return process != 0 &&
           std::count_if(job_.programs.begin(), job_.programs.begin() + job_.ranks,
                         [&](const Program& other) { return other.process == process; }) > 1;
  }

  // A replay's workers saw wrong data, and nothing else explains it.
  std::optional<Finding> FindBadData() const {
    std::optional<Finding> symptom;
    std::optional<Finding> skip;
    for (size_t p = 0; p < job_.programs.size(); ++p) {
      const std::vector<Action>& actions = job_.programs[p].actions;
      const auto bad = std::find_if(actions.begin(), actions.end(), [&](const Action& a) {
        return a.act == Act::kBadData && !WasReadWhileOpen(job_, a.name);
      });
      if (bad != actions.end() && !symptom) {
        symptom = Finding{.chain = {"the data of " + job_.texts[bad->name] + " was wrong"}};
      }
      const std::vector<size_t> errors = DeviceErrors(job_.programs[p]);
      if (errors.empty()) continue;
      if (skip) skip->culprits.push_back(job_.RankOf(p));
      if (!skip) skip = BlameError(job_, {p, errors[0]}, true);
    }
    if (!symptom) return std::nullopt;
    if (skip)
      skip->chain.emplace_back(
          "calls of different steps were then paired, and their results were wrong");
    Finding finding = skip ? *skip : *symptom;
    finding.outcome = Outcome::kCorruption;
    return finding;
  }

  // No rank failed, and yet the command did.
  std::optional<Finding> FindFailedCommand() const {
    for (size_t p = job_.ranks; p < job_.programs.size(); ++p) {
      if (!job_.programs[p].is_command || !job_.programs[p].end.Failed()) continue;
      Finding finding = ExplainFailure(history_, p);
      // A launcher's own error only says that a child failed.
      const std::string& message = job_.texts[job_.programs[p].end.message];
      const bool passes_on = message.empty() || message.find("Process") < message.find(':') ||
                             message.find("Child") < message.find(':');
      for (size_t other = job_.ranks; passes_on && other < job_.programs.size(); ++other) {
        if (other == p || job_.programs[other].end.message == 0) continue;
        const std::string symptom = finding.chain[0];
        finding = ExplainFailure(history_, other);
        finding.chain.push_back(symptom);
        break;
      }
      return finding;
    }
    return std::nullopt;
  }

  std::optional<Finding> FirstCause() const {
    std::vector<Finding> findings;
    if (!history_.has_holes) {
      findings = FindTornReads(job_);
      for (Finding& finding : FindDivergences(job_, graph_)) findings.push_back(std::move(finding));
    }
    AddFailures(findings);
    const auto first =
        std::min_element(findings.begin(), findings.end(),
                         [&](const Finding& a, const Finding& b) { return Order(a) < Order(b); });
    if (first != findings.end() && first->outcome != Outcome::kCorruption) return *first;
    if (auto waits = history_.has_holes ? std::nullopt : ExplainWaits(history_, graph_))
      return waits;
    if (first != findings.end()) return *first;
    if (std::optional<Finding> bad_data = FindBadData()) return bad_data;
    // A launcher that was stopped along with its ranks has not failed.
    return RanksWithoutEnd().empty() ? FindFailedCommand() : std::nullopt;
  }

  void Adopt(const Finding& finding) {
    const bool hangs = graph_.AnyStuck() && !history_.has_holes;
    verdict_.outcome = history_.ended_by_launcher || history_.peers_failed ? Outcome::kCrash
                       : hangs                                             ? Outcome::kHang
                                                                           : finding.outcome;
    const bool may_go_on = history_.is_running && history_.stalled && !history_.gave_up &&
                           (!hangs || graph_.OnlyBusyHostsAreMissing());
    if (may_go_on && verdict_.outcome == Outcome::kHang) verdict_.outcome = Outcome::kUnknown;
    // A reader on the side may die of a torn file while the job itself finishes.
    if (verdict_.outcome == Outcome::kCrash && finding.cause == Cause::kTornRead && !JobFailed()) {
      verdict_.outcome = Outcome::kCorruption;
    }
    verdict_.cause = finding.cause;
    const std::set<Rank> culprits(finding.culprits.begin(), finding.culprits.end());
    verdict_.culprits.assign(culprits.begin(), culprits.end());
    verdict_.site = job_.texts[finding.site];
    if (job_.IsRank(finding.where.program) && (!culprits.empty() || finding.site != 0)) {
      verdict_.step = CountsBefore(job_, finding.where).steps;
    }
    verdict_.stack = absl::StrSplit(job_.texts[finding.stack], '\n', absl::SkipEmpty());
    verdict_.chain = finding.chain;
    if (culprits.size() > 1 && finding.outcome == Outcome::kCrash) {
      verdict_.chain.push_back("the same happened to " +
                               NameRanks({++culprits.begin(), culprits.end()}));
    }
    if (hangs) {
      for (std::string& line : DescribeWaits(job_, graph_))
        verdict_.chain.push_back(std::move(line));
    }
    if (history_.peers_failed)
      verdict_.chain.emplace_back("Gloo then failed these waits, having lost a peer");
    if (history_.ended_by_launcher) verdict_.chain.emplace_back("the other ranks were then ended");
    if (history_.gave_up) verdict_.chain.emplace_back("a timeout or a signal then ended the job");
    verdict_.summary = !finding.summary.empty() ? finding.summary
                       : verdict_.chain.empty() ? "ranks wait in vain"
                                                : verdict_.chain[0];
  }

  const History& history_;
  const Job& job_;
  WaitGraph graph_;
  Verdict verdict_;
};

}  // namespace

Verdict Diagnose(const History& history) { return Diagnosis(history).Run(); }

}  // namespace ranktape
