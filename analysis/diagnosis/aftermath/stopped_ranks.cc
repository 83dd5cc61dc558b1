#include "analysis/diagnosis/aftermath/stopped_ranks.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/diagnosis/aftermath/cutting.h"
#include "analysis/diagnosis/aftermath/kills.h"
#include "analysis/diagnosis/aftermath/stalls.h"
#include "analysis/diagnosis/errors/errors.h"
#include "model/wait_graph.h"

namespace ranktape {
namespace {

bool Succeeded(const End& end) { return end.how == End::How::kExited && end.code == 0; }

bool ExitedAfterItsWork(const Job& job, Rank rank) {
  const Program& program = job.programs[rank];
  if (program.end.how != End::How::kExited || program.end.message != 0) return false;
  const size_t left = program.actions.Find(AnyOf(Act::kDestroy)).size();
  return left > 0 && left >= program.actions.Find(AnyOf(Act::kInit)).size() &&
         !UnrecoveredError(job, rank);
}

// A script may stop all ranks because they hang, and still succeed: `timeout 1h train || true`.
bool MayHaveHung(const RecordedRun& run, History cut, const std::vector<Rank>& stopped) {
  const auto [first, last] =
      std::ranges::minmax(stopped, {}, [&](Rank rank) { return run.first_signals[rank]; });
  if (!run.standstills.reports.empty() ||
      run.first_signals[last] > run.first_signals[first] + kKilledTogether)
    return true;
  MarkSilentRanks(cut, run.first_signals[first]);
  return cut.gave_up;
}

// Leaves the program with the work that was wanted of it, so that a replay can run it to its end.
void EndAfter(Program& program, size_t count) {
  std::vector<size_t> bounds = program.actions.Find(AnyOf(Act::kBatchBegin, Act::kBatchEnd));
  std::erase_if(bounds, [&](size_t index) { return index >= count; });
  program.actions.Truncate(bounds.size() % 2 == 1 ? bounds.back() : count);
  program.actions.Filter(program.actions.SettledBefore(kNever), [&](Action& action) {
    if (action.IsOpen()) action.end = program.end.time;
    return action.act != Act::kStoreWait;
  });
  program.end.how = End::How::kExited;
}

}  // namespace

bool CutRanksStoppedByJob(RecordedRun& run) {
  const Job& job = run.history.job;
  if (!run.command_succeeded || run.history.reenacted || run.history.is_running ||
      run.job_ended_at != kNever || run.part_stops_at != kNever || run.lacks_part)
    return false;
  std::vector<Rank> stopped;
  std::vector<Rank> exited;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Program& program = job.programs[rank];
    if (Succeeded(program.end)) continue;
    if (!program.end.Failed() || WasKilledByFault(program)) return false;
    if (program.end.how == End::How::kKilled && !WasKilledFromOutside(program.end)) return false;
    if (run.first_signals[rank] <= program.end.time) {
      stopped.push_back(rank);
    } else if (ExitedAfterItsWork(job, rank)) {
      exited.push_back(rank);
    } else {
      return false;
    }
  }
  if (stopped.empty() && exited.empty()) return false;

  History cut = run.history;
  for (const Rank rank : stopped) CutAt(cut.job.programs[rank], run.first_signals[rank]);
  for (const Rank rank : exited) cut.job.programs[rank].end.code = 0;
  const WaitGraph graph(cut.job);
  if (graph.AnyStuck()) return false;
  if (std::ssize(stopped) == job.ranks && MayHaveHung(run, cut, stopped)) return false;
  std::vector<size_t> done;
  done.reserve(stopped.size());
  for (const Rank rank : stopped) {
    const std::optional<Devices::Call> call = graph.OldestUnfinished(rank);
    done.push_back(call ? call->action : cut.job.programs[rank].actions.size());
  }
  for (size_t i = 0; i < stopped.size(); ++i) EndAfter(cut.job.programs[stopped[i]], done[i]);
  if (!stopped.empty())
    cut.notices.push_back({.kind = Caveat::Kind::kStoppedByJob, .ranks = stopped});
  if (!exited.empty())
    cut.notices.push_back({.kind = Caveat::Kind::kExitCodeIgnored, .ranks = exited});
  run.history = std::move(cut);
  return true;
}

}  // namespace ranktape
