#include "recorder/supervisor/watch/hang_detector.h"

#include <algorithm>

#include "analysis/diagnosis/aftermath/held_waits.h"
#include "analysis/report/verdict.h"
#include "model/wait_graph.h"

namespace ranktape {
namespace {

constexpr uint64_t kQuiet = kSecond;
// Ranks that are stuck are given this long for the others to come to rest too, so that the verdict
// does not depend on who was slowest.
constexpr uint64_t kSettle = 3 * kSecond;
constexpr uint64_t kSettleInReplay = 20 * kSecond;
constexpr uint64_t kBenefitOfDoubt = 10 * kSecond;
constexpr uint64_t kLongestDoubt = 60 * kSecond;
// A replay runs none of the job's CPU code. If it stands still this long with no proof of a hang,
// the transport is at fault.
constexpr uint64_t kReplayStall = 120 * kSecond;
// Judging the same quiet again takes at most this share of the time.
constexpr uint64_t kCostFactor = 10;
// InfiniBand gives up on a dead peer after about 30 s, with NCCL's default timeout and retries.
constexpr uint64_t kNetworkTimeout = 40 * kSecond;

// torchrun gives the survivors 30 s to obey its SIGTERM, before it kills them and restarts.
constexpr uint64_t kRestartTime = 60 * kSecond;

bool HasFailedRank(const Job& job) {
  return std::any_of(job.programs.begin(), job.programs.begin() + job.ranks,
                     [](const Program& program) { return program.end.Failed(); });
}

// Whether no rank would be stuck if the launches and destroys that are under way returned.
bool RestsOnUnsureWaits(const Job& job, const WaitGraph& graph) {
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (graph.IsInUnsureWait(rank))
      return !WaitGraph(job, job.transport, WaitGraph::Unsure::kGoesOn).AnyStuck();
  }
  return false;
}

// A blocked launch surely waits for its own stream. That it waits for other streams is only likely,
// as under lazy loading.
bool IsStuckOnOwnStreams(Job job) {
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    Actions& actions = job.programs[rank].actions;
    actions.Filter(actions.SettledBefore(kNever), [](Action& action) {
      if (action.Has(kInLaunch)) action.flags &= ~kDevice;
      return true;
    });
  }
  return WaitGraph(job).AnyStuck();
}

// Across hosts, the survivors of a dead rank may yet get an error, and recover from it.
bool MayLearnOfDeath(const History& history) {
  const Job& job = history.job;
  const auto is_elsewhere = [&](const Gpu& gpu) { return gpu.host != history.gpus[0].host; };
  return job.transport[Rule::kDeadPeer] == Applies::kMaybe &&
         std::ranges::any_of(history.gpus, is_elsewhere) && HasFailedRank(job);
}

}  // namespace

bool HangDetector::IsDue(const JobProgress& progress) const {
  if (progress.moves == 0 || progress.is_inconclusive || progress.has_silent_host) return false;
  const bool all_quiet = progress.IsQuietFor(kQuiet);
  if (Now() < next_snapshot_ && (!all_quiet || progress.moves == judged_move_)) return false;
  if (IsReplay()) return all_quiet;
  if (cleared_ == progress.changes) return false;
  return progress.longest_wait > (all_quiet ? 0 : kSettle);
}

// A rank timed out and died. The history stops there, so the rest is judged by who still waits.
bool HangDetector::IsAbandoned(const Snapshot& snapshot) {
  const Job& job = snapshot.history.job;
  bool any_gone = false;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const auto state = snapshot.alive.find(job.programs[rank].process);
    const bool is_gone = state == snapshot.alive.end();
    if (!is_gone && !state->second.is_waiting) return false;
    any_gone = any_gone || is_gone;
  }
  return any_gone && snapshot.progress.IsQuietFor(kBenefitOfDoubt);
}

std::optional<Alarm> HangDetector::Judge(Snapshot& snapshot) {
  History& history = snapshot.history;
  const Job& job = history.job;
  const JobProgress& progress = snapshot.progress;
  history.gaps.clear();
  if (history.may_restart && HasFailedRank(job) && progress.since_gone <= kRestartTime)
    return std::nullopt;
  if (history.gave_up) {
    if (!IsAbandoned(snapshot)) return std::nullopt;
    return Alarm{.verdict = VerdictOf(history)};
  }

  // A rank that was reported as stalled in CPU code may still go on, so it proves no hang.
  for (Program& program : history.job.programs) {
    if (!IsReplay() && program.end.how == End::How::kBusy && !IsFrozen(program))
      program.end.how = End::How::kRunning;
  }
  // A replay runs none of the job's kernels, so only a wait keeps it still for this long.
  if (IsReplay() && progress.IsQuietFor(kSettleInReplay)) AdoptRulesThatHeld(history);
  const WaitGraph graph(job);
  uint64_t stuck_for = kNever;
  uint64_t doubt = 0;
  bool has_spare_threads = false;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const auto found = snapshot.alive.find(job.programs[rank].process);
    if (!graph.IsStuck(rank) || found == snapshot.alive.end()) continue;
    const ProcessState& state = found->second;
    stuck_for = std::min(stuck_for, state.idle);
    if (state.polls) doubt = std::max(doubt, kBenefitOfDoubt);
    if (state.own_timeout > 0)
      doubt = std::max(doubt, std::min(state.own_timeout, kLongestDoubt) + kSettle);
    has_spare_threads = has_spare_threads || state.has_spare_threads;
  }
  bool at_rest = graph.IsAtRest() && progress.IsQuietFor(kQuiet);
  if (IsReplay()) {
    // A worker that is still loading looks like a rank that is not on the tape.
    const auto is_running = [](const Program& program) {
      return program.end.how == End::How::kRunning;
    };
    at_rest = at_rest && progress.declared >= workers_ &&
              std::none_of(job.programs.begin() + job.ranks, job.programs.end(), is_running);
  }
  if (stuck_for == kNever) {
    cleared_ = progress.changes;
    return IsReplay() && at_rest ? std::optional(Alarm{Ending::kAtRest}) : std::nullopt;
  }
  // Peers may have waited long for a rank that was slow to exit. Its launcher learns of it only
  // now.
  if (progress.since_gone <= kQuiet) return std::nullopt;
  if (!at_rest && stuck_for <= (IsReplay() ? kSettleInReplay : kSettle)) return std::nullopt;
  const bool is_unsure = RestsOnUnsureWaits(job, graph);
  if (is_unsure && !IsReplay() && !IsStuckOnOwnStreams(job)) return std::nullopt;
  Alarm alarm{.verdict = VerdictOf(history)};
  if ((has_spare_threads && alarm.verdict.cause == Cause::kDeadlock) || is_unsure)
    doubt = std::max(doubt, kBenefitOfDoubt);
  if (MayLearnOfDeath(history)) doubt = std::max(doubt, kNetworkTimeout);
  alarm.in_doubt = !IsReplay() && stuck_for <= doubt;
  return alarm;
}

std::optional<Alarm> HangDetector::Check(JobMonitor& monitor) {
  if (!IsDue(monitor.ReadProgress())) return std::nullopt;
  const uint64_t began = Now();
  std::optional<Snapshot> snapshot = monitor.TakeSnapshot({});
  const bool is_due = snapshot && IsDue(snapshot->progress);
  std::optional<Alarm> alarm;
  if (is_due && !snapshot->history.has_holes) alarm = Judge(*snapshot);
  const uint64_t cost = Now() - began - (snapshot ? snapshot->waited : 0);
  next_snapshot_ = Now() + std::max(kQuiet / 2, cost * kCostFactor);
  if (!is_due) return std::nullopt;
  const JobProgress& then = snapshot->progress;
  if (!alarm && IsReplay() && then.IsQuietFor(kReplayStall)) alarm = Alarm{Ending::kStalled};
  const bool was_quiet = then.IsQuietFor(kQuiet);
  if (was_quiet) judged_move_ = then.moves;
  if (!alarm) return alarm;

  // A job that moved while it was being judged has to be judged again.
  const std::optional<JobProgress> now = monitor.ReadFreshProgress();
  const bool stands =
      now && !now->has_silent_host && !now->is_inconclusive &&
      (was_quiet ? now->moves == then.moves : now->longest_wait >= then.longest_wait);
  return stands ? alarm : std::nullopt;
}

}  // namespace ranktape
