#include "analysis/diagnosis/waits/waits.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/diagnosis/errors/errors.h"
#include "analysis/diagnosis/waits/cycles.h"
#include "analysis/diagnosis/waits/idle_ranks.h"
#include "analysis/diagnosis/waits/store_waits.h"

namespace ranktape {
namespace {

Finding BlameLeavers(const Job& job, const std::vector<Rank>& ranks) {
  Finding finding = FindingAtEnd(job, ranks[0], Cause::kEarlyExit, Basis::kObserved);
  const fact::ExitedWithCallsPending symptom{ranks, finding.site};
  if (std::optional<Finding> error = UnrecoveredError(job, ranks[0])) finding = *error;
  finding.culprits = ranks;
  finding.chain.emplace_back(symptom);
  return finding;
}

// The rules would finish what these ranks wait for, and yet it did not finish.
Finding SuspectTransport(const Job& job, const WaitGraph& graph, const std::vector<Rank>& ranks) {
  for (const Rank rank : ranks) {
    if (std::optional<Finding> error = UnrecoveredError(job, rank)) {
      error->chain.emplace_back(fact::CallStuckAfterError{});
      return *error;
    }
  }
  Finding finding{
      .cause = Cause::kTransport, .basis = Basis::kInferred, .chain = {fact::MatchingCallsStuck{}}};
  if (const auto call = graph.devices().OldestUnconfirmed(ranks[0])) {
    finding.chain.emplace_back(
        fact::OldestUnfinishedCall{ranks[0], &graph.devices().ActionOf(*call)});
  }
  return finding;
}

// An injected error that NCCL reports only when asked leaves the rank's stream standing.
std::optional<Finding> FindUnseenError(const Job& job, const WaitGraph& graph) {
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Program& program = job.programs[rank];
    if (!graph.BlockedIn(rank)) continue;
    for (const size_t error : DeviceErrors(program)) {
      if (program.actions.Peek(error).Has(kNccl) && WasInjected(program, error))
        return BlameError(job, {static_cast<size_t>(rank), error}, true, Basis::kObserved);
    }
  }
  return std::nullopt;
}

// No wait is hopeless, and yet the job stands still.
std::optional<Finding> ExplainStandstill(const History& history, const WaitGraph& graph) {
  const Job& job = history.job;
  if (auto error = history.is_running ? std::nullopt : FindUnseenError(job, graph)) return error;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (WaitsInStore(graph, rank)) return ExplainStoreWaits(history, graph);
  }
  std::vector<Rank> busy;
  std::vector<Rank> in_calls;   // Blocked on calls that ought to have finished.
  std::vector<Rank> in_device;  // Blocked with none outstanding.
  bool any_waiting = false;
  bool any_unknown = false;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const End& end = job.programs[rank].end;
    if (graph.IsWaiting(rank)) {
      any_waiting = true;
    } else if (graph.BlockedIn(rank)) {
      (graph.devices().OldestUnconfirmed(rank) ? in_calls : in_device).push_back(rank);
    } else if (end.how == End::How::kBusy) {
      busy.push_back(rank);
    } else {
      any_unknown = any_unknown || !end.IsGone();
    }
  }
  const bool is_overdue = history.gave_up || history.stalled;
  // A rank that waits for an unknown one, or alone for its own GPU, says nothing of the transport.
  if (is_overdue && !in_calls.empty() && (!any_waiting || (!any_unknown && in_calls.size() > 1)))
    return SuspectTransport(job, graph, in_calls);
  if (any_waiting && (any_unknown || !in_calls.empty())) return std::nullopt;
  if (is_overdue && !in_device.empty()) return ExplainIdleRanks(history, graph, in_device);
  if (busy.empty() || any_waiting) return std::nullopt;
  return ExplainIdleRanks(history, graph, busy);
}

std::optional<Finding> Explain(const History& history, const WaitGraph& graph) {
  const Job& job = history.job;
  if (!graph.AnyStuck()) return ExplainStandstill(history, graph);
  if (const auto left = AwaitedRanks(job, graph, End::How::kExited); !left.empty())
    return BlameLeavers(job, left);
  if (const auto busy = AwaitedRanks(job, graph, End::How::kBusy);
      graph.OnlyBusyRanksAreMissing() && !busy.empty())
    return ExplainIdleRanks(history, graph, busy);
  if (!graph.Cycle().empty()) return ExplainCycle(history, graph);
  // Even the calls that a stopped process had issued may never finish.
  std::vector<Rank> frozen;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (IsFrozen(job.programs[rank])) frozen.push_back(rank);
  }
  return frozen.empty() ? Finding{.basis = Basis::kObserved}
                        : ExplainIdleRanks(history, graph, frozen);
}

}  // namespace

std::optional<Finding> ExplainWaits(const History& history, const WaitGraph& graph) {
  std::optional<Finding> finding = Explain(history, graph);
  if (finding) finding->outcome = Outcome::kHang;
  return finding;
}

std::vector<Rank> AwaitedRanks(const Job& job, const WaitGraph& graph, End::How how) {
  std::set<Rank> ranks;
  for (const WaitGraph::Slot slot : graph.SlotsBehindStuckRanks()) {
    for (const Rank rank : graph.Missing(slot)) {
      if (rank != kNoRank && job.programs[rank].end.how == how) ranks.insert(rank);
    }
  }
  return {ranks.begin(), ranks.end()};
}

WaitList ListWaits(const Job& job, const WaitGraph& graph) {
  WaitList waits;
  std::map<WaitGraph::Slot, size_t> indices;  // Into `waits.awaited`.
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const auto call = graph.IsWaiting(rank) ? graph.HeldUpBy(rank) : std::nullopt;
    if (!call) continue;
    const auto [entry, is_new] = indices.try_emplace({call->channel, call->slot}, indices.size());
    if (is_new) waits.awaited.push_back(graph.Missing(entry->first));
    waits.by_rank.push_back({rank, graph.devices().ActionOf(*call), entry->second});
  }
  return waits;
}

}  // namespace ranktape
