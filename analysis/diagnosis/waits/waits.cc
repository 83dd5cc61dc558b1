#include "analysis/diagnosis/waits/waits.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/diagnosis/errors/errors.h"
#include "analysis/diagnosis/waits/busy_gpus.h"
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

// A rank in its own code may only seem so. If its own calls wait for another such rank, it is
// probably blocked behind them where no hook sees it, and in any case it is not the first.
Finding BlameBusyRanks(const History& history, const WaitGraph& graph,
                       const std::vector<Rank>& awaited) {
  std::vector<Rank> first;
  for (const Rank rank : graph.ReachedFrom(awaited)) {
    if (history.job.programs[rank].end.how == End::How::kBusy && !graph.OldestUnfinished(rank))
      first.push_back(rank);
  }
  if (first.empty() || first == awaited) return ExplainIdleRanks(history, graph, awaited);
  Finding finding = ExplainIdleRanks(history, graph, first);
  std::vector<Rank> behind;
  std::ranges::set_difference(awaited, first, std::back_inserter(behind));
  const std::optional<Devices::Call> call = graph.OldestUnfinished(behind[0]);
  if (call)
    finding.chain.emplace_back(fact::IdleBehindCall{behind, &graph.devices().ActionOf(*call)});
  if (finding.basis == Basis::kObserved) finding.basis = Basis::kInferred;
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
  StillRanks still;
  bool any_waiting = false;
  bool any_unknown = false;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const End& end = job.programs[rank].end;
    if (graph.IsWaiting(rank)) {
      any_waiting = true;
    } else if (graph.BlockedIn(rank)) {
      (graph.devices().OldestUnconfirmed(rank) ? still.in_calls : still.on_gpu).push_back(rank);
    } else if (end.how == End::How::kBusy) {
      still.on_cpu.push_back(rank);
    } else {
      any_unknown = any_unknown || !end.IsGone();
    }
  }
  const bool is_overdue = history.gave_up || history.stalled;
  if (auto finding = is_overdue ? ExplainBusyGpus(history, graph, still) : std::nullopt)
    return finding;
  // Hosts that never synchronise run ahead by different amounts, until their queues are full.
  const bool has_full_queue =
      std::ranges::any_of(still.in_calls, [&](Rank rank) { return graph.IsInUnsureWait(rank); });
  // A rank that waits for an unknown one, or alone for its own GPU, says nothing of the transport.
  if (is_overdue && !still.in_calls.empty() &&
      (!any_waiting || (!any_unknown && (still.in_calls.size() > 1 || has_full_queue))))
    return SuspectTransport(history, graph, still.in_calls);
  if (any_waiting && (any_unknown || !still.in_calls.empty())) return std::nullopt;
  // Their kernels may wait for the unknown rank, in communication that is not recorded.
  if (any_unknown && !still.on_gpu.empty()) return std::nullopt;
  if (is_overdue && !still.on_gpu.empty()) return ExplainIdleRanks(history, graph, still.on_gpu);
  if (still.on_cpu.empty() || any_waiting) return std::nullopt;
  return BlameBusyRanks(history, graph, still.on_cpu);
}

std::optional<Finding> Explain(const History& history, const WaitGraph& graph) {
  const Job& job = history.job;
  if (!graph.AnyStuck()) return ExplainStandstill(history, graph);
  if (const auto left = AwaitedRanks(job, graph, End::How::kExited); !left.empty())
    return BlameLeavers(job, left);
  if (const auto busy = AwaitedRanks(job, graph, End::How::kBusy);
      graph.OnlyBusyRanksAreMissing() && !busy.empty())
    return BlameBusyRanks(history, graph, busy);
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
