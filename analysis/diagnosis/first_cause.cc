#include "analysis/diagnosis/first_cause.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <set>
#include <tuple>

#include "analysis/diagnosis/calls/changed_calls.h"
#include "analysis/diagnosis/calls/departures.h"
#include "analysis/diagnosis/calls/divergence.h"
#include "analysis/diagnosis/calls/groups.h"
#include "analysis/diagnosis/calls/triggers.h"
#include "analysis/diagnosis/errors/errors.h"
#include "analysis/diagnosis/errors/futile_retries.h"
#include "analysis/diagnosis/files/file_races.h"
#include "analysis/diagnosis/files/torn_reads.h"
#include "analysis/diagnosis/waits/store_waits.h"
#include "analysis/diagnosis/waits/waits.h"
#include "tape/job/exception_messages.h"

namespace ranktape {
namespace {

constexpr size_t kMaxAsides = 2;
// Of the programs that failed, so many are traced through their files.
constexpr size_t kMaxTraced = 64;
constexpr size_t kMaxTracedBack = 16;

bool IsAboutCalls(Cause cause) { return FamilyOf(cause) == CauseFamily::kDifferentCalls; }

Aside AsideOf(const Finding& finding) {
  return {finding.cause, finding.basis, finding.culprits, finding.chain[0]};
}

class Candidates {
 public:
  Candidates(const History& history, const WaitGraph& graph, const FileUses& files,
             Ordering& ordering)
      : history_(history), job_(history.job), graph_(graph), files_(files), ordering_(ordering) {
    for (Rank rank = 0; rank < job_.ranks; ++rank) ++ranks_by_process_[job_.programs[rank].process];
  }

  // In a live job the clock says what came first. In a replay, only the programs do.
  std::tuple<bool, bool, uint64_t, size_t, uint64_t, size_t> Order(const Finding& finding) const {
    const Counts counts = history_.reenacted ? CountsBefore(job_, finding.where) : Counts{};
    const bool is_earlier = job_.programs[finding.where.program].is_earlier;
    return std::tuple(finding.cause == Cause::kUnknown || finding.is_symptom,
                      finding.outcome == Outcome::kCorruption,
                      !history_.reenacted ? finding.time
                      : is_earlier        ? 0
                                          : counts.steps,
                      PrecedenceOf(finding.cause), counts.calls, finding.where.program);
  }

  FirstCause Pick() && {
    std::optional<Finding> finding = WithGroups(PickFinding());
    if (finding) AddStoreWaits(job_, graph_, *finding);
    return {std::move(finding), std::move(guesses_)};
  }

 private:
  // A guess may explain a failure that the tape shows, but is never a failure by itself. Such a
  // finding is put among the guesses.
  bool SetAsideIfGuessed(const Finding& finding) {
    const bool is_only_sign = finding.outcome == Outcome::kCorruption ||
                              (!HasFailed(job_) && RanksWithoutEnd(job_).empty());
    if (finding.basis != Basis::kGuessed || !is_only_sign) return false;
    if (guesses_.size() < kMaxAsides) guesses_.push_back(finding);
    return true;
  }

  std::optional<Finding> PickFinding() {
    std::vector<Finding> findings;
    if (!history_.has_holes) {
      findings = FindTornReads(job_, files_);
      AddFileRaces(findings);
      for (Finding& finding : FindDivergences(history_, graph_))
        findings.push_back(TracedBack(std::move(finding)));
    }
    std::erase_if(findings, [&](const Finding& finding) { return SetAsideIfGuessed(finding); });
    AddFailures(findings);
    std::vector<std::pair<decltype(Order({})), size_t>> order;
    for (size_t i = 0; i < findings.size(); ++i) order.emplace_back(Order(findings[i]), i);
    std::sort(order.begin(), order.end());
    std::optional<Finding> first;
    std::set<Rank> blamed;
    for (const auto& [key, index] : order) {
      if (first) {
        AddIfIndependent(findings[index], *first, blamed);
      } else {
        first = findings[index];
        blamed.insert(first->culprits.begin(), first->culprits.end());
      }
    }
    if (first && first->outcome != Outcome::kCorruption)
      return WithBusyRanks(WithBadData(*first, findings));
    if (auto waits = history_.has_holes ? std::nullopt : ExplainWaits(history_, graph_))
      return TracedBack(*waits);
    if (first) return first;
    if (std::optional<Finding> changed = FindChangedCall(job_)) return changed;
    if (std::optional<Finding> bad_data = FindBadData()) return bad_data;
    if (auto futile = history_.has_holes ? std::nullopt : FindFutileRetries(job_);
        futile && !SetAsideIfGuessed(*futile))
      return futile;
    // A launcher that was stopped along with its ranks has not failed.
    const bool has_ended = RanksWithoutEnd(job_).empty() || history_.engine == "imported";
    return has_ended ? FindFailedCommand() : std::nullopt;
  }

  // Comparing whole programs takes long, and a hang in one group leads to one in many others.
  Finding TracedBack(Finding finding) {
    finding = WithChangedCall(job_, std::move(finding));
    if (finding.StartsWith<fact::FaultChangedCall>()) return finding;
    if (++traced_back_ > kMaxTracedBack) return finding;
    finding = WithFirstDeparture(history_, std::move(finding));
    return WithTrigger(job_, graph_, std::move(finding));
  }

  // Ranks that created different groups fail in many ways, by which of them happen to meet.
  std::optional<Finding> WithGroups(std::optional<Finding> symptom) const {
    std::optional<Finding> groups = FindGroupsThatDiffer(job_);
    if (!groups) return symptom;
    const bool stands_still = history_.stalled || history_.gave_up ||
                              (history_.reenacted && !ListWaits(job_, graph_).by_rank.empty());
    if (!symptom && !stands_still)
      return groups->outcome == Outcome::kCorruption ? groups : symptom;
    if (!MayFollowFromGroups(job_, symptom.value_or(Finding{}))) return symptom;
    groups->outcome = symptom ? symptom->outcome : Outcome::kHang;
    if (symptom && symptom->outcome == Outcome::kCrash && !symptom->chain.empty())
      groups->chain.push_back(symptom->chain[0]);
    return groups;
  }

  void AddFileRaces(std::vector<Finding>& findings) const {
    const bool went_wrong = HasFailed(job_) || graph_.AnyStuck();
    std::optional<Finding> latest;
    // Where nothing else says why the command failed, any child that failed may.
    const bool is_unexplained =
        std::ranges::none_of(
            job_.programs,
            [&](const Program& program) {
              return program.end.message != 0 ||
                     (program.end.Failed() && job_.IsRank(&program - job_.programs.data()));
            }) &&
        !graph_.AnyStuck();
    size_t traced = 0;
    for (size_t p = 0; p < job_.programs.size() && went_wrong; ++p) {
      const Program& program = job_.programs[p];
      const bool counts =
          job_.IsRank(p) || program.is_command || program.end.message != 0 || is_unexplained;
      if (!counts || program.is_earlier || !program.end.Failed()) continue;
      // The rest are taken to be victims of the same, if they ended as the last one did.
      const bool is_traced = ++traced <= kMaxTraced;
      if (is_traced) latest = TraceFileFailure(history_, files_, ordering_, p);
      if (is_traced && latest) findings.push_back(*latest);
      if (!is_traced && latest && job_.programs[latest->victims[0]].end.site == program.end.site)
        findings.back().victims.push_back(p);
    }
  }

  // A later finding has culprits of its own, unless the first ones could have led to it.
  void AddIfIndependent(const Finding& later, Finding& first, std::set<Rank>& blamed) const {
    const auto is_blamed = [&](Rank rank) { return blamed.contains(rank); };
    if (first.culprits.empty() || std::ranges::all_of(later.culprits, is_blamed)) return;
    if (later.outcome == Outcome::kCorruption && first.outcome != Outcome::kCorruption) return;
    const bool is_independent =
        later.group >= 0 ? later.group == first.group ||
                               std::ranges::none_of(job_.groups[later.group].members, is_blamed)
                         : later.cause == Cause::kOom ||
                               (history_.reenacted && later.cause == Cause::kRankDeath);
    if (!is_independent) return;
    if (later.cause == first.cause || (IsAboutCalls(later.cause) && IsAboutCalls(first.cause))) {
      first.culprits.insert(first.culprits.end(), later.culprits.begin(), later.culprits.end());
      blamed.insert(later.culprits.begin(), later.culprits.end());
    }
    if (first.asides.size() < kMaxAsides) first.asides.push_back(AsideOf(later));
  }

  // Wrong results are the cause of a failure that complains of its numbers, and an aside to others.
  Finding WithBadData(Finding failure, const std::vector<Finding>& findings) const {
    const auto wrong = std::ranges::find(findings, Outcome::kCorruption, &Finding::outcome);
    const std::optional<Finding> data = wrong != findings.end() ? *wrong : FindBadData();
    if (!data || failure.outcome != Outcome::kCrash || data->cause == Cause::kUnknown ||
        data->chain[0] == failure.chain[0])
      return failure;
    const std::string& message = job_.texts[job_.programs[failure.where.program].end.message];
    if (failure.cause != Cause::kException || !MessageIs(message, MessageKind::kNotFinite)) {
      failure.asides.emplace_back(AsideOf(*data)).is_wrong_result = true;
      return failure;
    }
    Finding cause = *data;
    cause.basis = Basis::kGuessed;
    cause.outcome = Outcome::kCrash;
    cause.chain.push_back(failure.chain[0]);
    return cause;
  }

  Finding WithBusyRanks(Finding finding) const {
    std::vector<Rank> busy = AwaitedRanks(job_, graph_, End::How::kBusy);
    if (!busy.empty() && finding.cause != Cause::kUnknown)
      finding.asides.push_back(
          {Cause::kStall, Basis::kObserved, busy, fact::BusyRanksAwaited{busy}});
    return finding;
  }

  // Failures of ranks. Those that fail alike, each on its own, are all culprits.
  void AddFailures(std::vector<Finding>& findings) const {
    std::set<size_t> explained;
    for (const Finding& finding : findings)
      explained.insert(finding.victims.begin(), finding.victims.end());
    std::map<std::tuple<Cause, TextId, int>, size_t> alike;
    for (Rank rank = 0; rank < job_.ranks; ++rank) {
      const End& end = job_.programs[rank].end;
      if (!end.Failed() || explained.contains(rank) || GaveUpOnBusyRank(rank)) continue;
      Finding finding = ExplainFailure(history_, rank);
      // Of a death, only the last recorded site is known, and that depends on timing.
      const bool shares_end = finding.cause == Cause::kRankDeath ||
                              (finding.cause == Cause::kException && SharesProcess(rank));
      const TextId site = shares_end ? 0 : finding.site;
      const auto [entry, is_new] = alike.try_emplace(
          {finding.cause, site, end.code != 0 ? end.code : SIGKILL}, findings.size());
      if (is_new) {
        findings.push_back(finding);
      } else if (Finding& first = findings[entry->second]; !finding.culprits.empty()) {
        // A death that has a place of its own speaks for those that have none.
        if (shares_end && end.site != 0 && job_.programs[first.where.program].end.site == 0)
          std::swap(first, finding);
        first.are_alike = true;
        first.culprits.insert(first.culprits.end(), finding.culprits.begin(),
                              finding.culprits.end());
        first.time = std::min(first.time, finding.time);
      }
    }
  }

  // A watchdog aborts its process. On a recorded tape the clock shows that, and the history is cut.
  bool GaveUpOnBusyRank(Rank rank) const {
    const End& end = job_.programs[rank].end;
    if (!history_.reenacted || end.how != End::How::kKilled || end.code != SIGABRT) return false;
    const std::optional<Devices::Call> call = graph_.OldestUnfinished(rank);
    if (!call) return false;
    const Devices::Channel& channel = graph_.devices().channels()[call->channel];
    for (size_t member = 0; member < channel.members.size(); ++member) {
      const Rank peer = channel.members[member];
      if (peer != kNoRank && job_.programs[peer].end.how == End::How::kBusy &&
          graph_.devices().Length(channel, member) <= call->slot)
        return true;
    }
    return false;
  }

  bool SharesProcess(Rank rank) const {
    const ProcessId process = job_.programs[rank].process;
    return process != 0 && ranks_by_process_.at(process) > 1;
  }

  // A replay's workers saw wrong data, and nothing else explains it.
  std::optional<Finding> FindBadData() const {
    std::optional<Finding> symptom;
    std::optional<Finding> skip;
    for (size_t p = 0; p < job_.programs.size(); ++p) {
      const Actions& actions = job_.programs[p].actions;
      for (const size_t index : actions.Find(AnyOf(Act::kBadData))) {
        const TextId what = actions.Peek(index).bad_source();
        if (!symptom && !WasReadWhileOpen(job_, files_, what))
          symptom = Finding{.basis = Basis::kObserved, .chain = {fact::WrongData{what}}};
      }
      const std::vector<size_t> errors = DeviceErrors(job_.programs[p]);
      if (errors.empty()) continue;
      if (skip) skip->culprits.push_back(job_.RankOf(p));
      if (!skip) skip = BlameError(job_, {p, errors[0]}, true, Basis::kInferred);
    }
    if (!symptom) return std::nullopt;
    if (skip) skip->chain.emplace_back(fact::StepsMixed{});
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
      const bool passes_on = message.empty() || MessageIs(message, MessageKind::kChildFailed);
      for (size_t other = job_.ranks; passes_on && other < job_.programs.size(); ++other) {
        if (other == p || job_.programs[other].end.message == 0 || job_.programs[other].is_earlier)
          continue;
        const Fact symptom = finding.chain[0];
        finding = ExplainFailure(history_, other);
        finding.basis = Basis::kGuessed;
        finding.chain.push_back(symptom);
        break;
      }
      return finding;
    }
    return std::nullopt;
  }

  const History& history_;
  const Job& job_;
  const WaitGraph& graph_;
  const FileUses& files_;
  Ordering& ordering_;
  std::map<ProcessId, int> ranks_by_process_;
  std::vector<Finding> guesses_;
  size_t traced_back_ = 0;
};

}  // namespace

FirstCause FindFirstCause(const History& history, const WaitGraph& graph, const FileUses& files,
                          Ordering& ordering) {
  return Candidates(history, graph, files, ordering).Pick();
}

}  // namespace ranktape
