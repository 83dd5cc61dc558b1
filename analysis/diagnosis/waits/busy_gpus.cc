#include "analysis/diagnosis/waits/busy_gpus.h"

#include <algorithm>
#include <set>

#include "analysis/diagnosis/errors/errors.h"
#include "analysis/diagnosis/waits/idle_ranks.h"

namespace ranktape {
namespace {

bool IsInCall(const History& history, Rank rank) {
  if (history.gpu_progress.empty()) return false;
  const End& end = history.job.programs[rank].end;
  const uint64_t since = history.gpu_progress[rank].in_call_since;
  const bool is_cut = end.how == End::How::kCut && end.time != 0;
  return since != kNever && (!is_cut || since <= end.time);
}

// The index of the call that the rank's GPU has not reached, if the GPU is known to be in no call.
std::optional<size_t> CallNotReached(const History& history, const WaitGraph& graph, Rank rank) {
  const Program& program = history.job.programs[rank];
  if (history.gpu_progress.empty() || program.end.IsGone() || IsInCall(history, rank))
    return std::nullopt;
  const std::optional<Devices::Call> oldest = graph.devices().OldestUnconfirmed(rank);
  if (!oldest) return std::nullopt;
  const std::vector<GpuProgress::Call>& calls = history.gpu_progress[rank].calls;
  const auto next = std::ranges::lower_bound(calls, program.actions[oldest->action].start, {},
                                             &GpuProgress::Call::issued);
  if (next == calls.end() || !next->is_reported) return std::nullopt;
  for (size_t i = oldest->action; i < program.actions.size(); ++i) {
    if (program.actions.Peek(i).act == Act::kCall && program.actions[i].start >= next->issued)
      return i;
  }
  return std::nullopt;
}

// Either side may be waiting for the other, unless the job is known to have such kernels.
Finding ExplainKernelsBesideIdleRanks(const History& history, const WaitGraph& graph,
                                      const std::vector<Rank>& on_gpu,
                                      const std::vector<Rank>& on_cpu) {
  if (history.maps_peer_memory.empty()) {
    return {.cause = Cause::kStall,
            .basis = Basis::kGuessed,
            .chain = {fact::KernelsOrIdleRanks{on_gpu, on_cpu}}};
  }
  Finding finding = ExplainIdleRanks(history, graph, on_cpu);
  if (finding.basis == Basis::kObserved) finding.basis = Basis::kInferred;
  finding.chain.emplace_back(fact::KernelsWaitUnseen{on_gpu});
  return finding;
}

}  // namespace

std::optional<Finding> ExplainBusyGpus(const History& history, const WaitGraph& graph,
                                       const StillRanks& still) {
  const Job& job = history.job;
  std::vector<Rank> late;
  std::vector<Rank> arrived;
  std::optional<Position> first;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (IsInCall(history, rank)) arrived.push_back(rank);
    if (const std::optional<size_t> call = CallNotReached(history, graph, rank)) {
      if (!first) first = {static_cast<size_t>(rank), *call};
      late.push_back(rank);
    }
  }

  std::set<Rank> on_gpu(still.on_gpu.begin(), still.on_gpu.end());
  on_gpu.insert(late.begin(), late.end());
  if (!history.maps_peer_memory.empty())
    on_gpu.insert(still.in_calls.begin(), still.in_calls.end());
  // A rank whose own GPU is held up is no more than late itself.
  std::vector<Rank> on_cpu = still.on_cpu;
  std::erase_if(on_cpu, [&](Rank rank) { return on_gpu.contains(rank); });
  if (!on_gpu.empty() && !on_cpu.empty())
    return ExplainKernelsBesideIdleRanks(history, graph, {on_gpu.begin(), on_gpu.end()}, on_cpu);
  if (!first) return std::nullopt;

  Finding finding = FindingAt(job, *first, Cause::kStall, Basis::kObserved);
  finding.culprits = late;
  if (arrived.empty() && late.size() > 1) finding.culprits.clear();
  finding.chain = {
      fact::GpuNeverArrived{late, &job.programs[first->program].actions.Peek(first->action)}};
  if (!arrived.empty()) finding.chain.emplace_back(fact::GpusWaitInCalls{arrived});
  return finding;
}

Finding SuspectTransport(const History& history, const WaitGraph& graph,
                         const std::vector<Rank>& ranks) {
  for (const Rank rank : ranks) {
    if (std::optional<Finding> error = UnrecoveredError(history.job, rank)) {
      error->chain.emplace_back(fact::CallStuckAfterError{});
      return *error;
    }
  }
  // A replay has no kernels of the job's that could be in the way.
  const bool have_started = history.reenacted || std::ranges::all_of(ranks, [&](Rank rank) {
                              return IsInCall(history, rank);
                            });
  Finding finding{.cause = Cause::kTransport,
                  .basis = have_started ? Basis::kInferred : Basis::kGuessed,
                  .chain = {fact::MatchingCallsStuck{have_started}}};
  if (const auto call = graph.devices().OldestUnconfirmed(ranks[0])) {
    finding.chain.emplace_back(
        fact::OldestUnfinishedCall{ranks[0], &graph.devices().ActionOf(*call)});
  }
  return finding;
}

}  // namespace ranktape
