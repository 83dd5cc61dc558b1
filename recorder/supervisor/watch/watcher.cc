#include "recorder/supervisor/watch/watcher.h"

#include <algorithm>

#include "analysis/diagnosis/diagnosis.h"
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
// A replay has no host code. If it stands still this long without proof, the transport is at fault.
constexpr uint64_t kReplayStall = 120 * kSecond;
// Judging the same quiet again takes at most this share of the time.
constexpr uint64_t kCostFactor = 10;

}  // namespace

bool Watcher::IsDue(const Pulse& pulse) const {
  if (pulse.moves == 0 || pulse.is_blind || pulse.lacks_host) return false;
  const bool all_quiet = pulse.IsQuietFor(kQuiet);
  if (Now() < next_look_ && (!all_quiet || pulse.moves == judged_move_)) return false;
  if (IsReplay()) return all_quiet;
  if (cleared_ == pulse.changes) return false;
  return pulse.longest_wait > (all_quiet ? 0 : kSettle);
}

// A rank timed out and died. The history stops there, so the rest is judged by who still waits.
bool Watcher::IsAbandoned(const Sight& sight) {
  const Job& job = sight.history.job;
  bool any_gone = false;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const auto standing = sight.alive.find(job.programs[rank].process);
    const bool is_gone = standing == sight.alive.end();
    if (!is_gone && !standing->second.is_waiting) return false;
    any_gone = any_gone || is_gone;
  }
  return any_gone && sight.pulse.IsQuietFor(kBenefitOfDoubt);
}

std::optional<Alarm> Watcher::Judge(Sight& sight) {
  History& history = sight.history;
  const Job& job = history.job;
  const Pulse& pulse = sight.pulse;
  history.gaps.clear();
  if (history.gave_up) {
    if (!IsAbandoned(sight)) return std::nullopt;
    return Alarm{.verdict = Diagnose(history)};
  }

  // A host that was reported as stalled may still go on, so it proves no hang.
  for (Program& program : history.job.programs) {
    if (!IsReplay() && program.end.how == End::How::kBusy && !IsFrozen(program))
      program.end.how = End::How::kRunning;
  }
  const WaitGraph graph(job, job.rendezvous);
  uint64_t stuck_for = kNever;
  uint64_t doubt = 0;
  bool has_spare_threads = false;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const auto found = sight.alive.find(job.programs[rank].process);
    if (!graph.IsStuck(rank) || found == sight.alive.end()) continue;
    const Standing& standing = found->second;
    stuck_for = std::min(stuck_for, standing.still);
    if (standing.polls) doubt = std::max(doubt, kBenefitOfDoubt);
    if (standing.own_timeout > 0)
      doubt = std::max(doubt, std::min(standing.own_timeout, kLongestDoubt) + kSettle);
    has_spare_threads = has_spare_threads || standing.has_spare_threads;
  }
  bool at_rest = graph.IsAtRest() && pulse.IsQuietFor(kQuiet);
  if (IsReplay()) {
    // A worker that is still loading looks like a rank that is not on the tape.
    const auto is_running = [](const Program& program) {
      return program.end.how == End::How::kRunning;
    };
    at_rest = at_rest && pulse.declared >= workers_ &&
              std::none_of(job.programs.begin() + job.ranks, job.programs.end(), is_running);
  }
  if (stuck_for == kNever) {
    cleared_ = pulse.changes;
    return IsReplay() && at_rest ? std::optional(Alarm{Ending::kAtRest}) : std::nullopt;
  }
  // Peers may have waited long for a rank that was slow to exit. Its launcher learns of it only
  // now.
  if (pulse.since_gone <= kQuiet) return std::nullopt;
  if (!at_rest && stuck_for <= (IsReplay() ? kSettleInReplay : kSettle)) return std::nullopt;
  Alarm alarm{.verdict = Diagnose(history)};
  if (has_spare_threads && alarm.verdict.cause == Cause::kDeadlock)
    doubt = std::max(doubt, kBenefitOfDoubt);
  alarm.in_doubt = !IsReplay() && stuck_for <= doubt;
  return alarm;
}

std::optional<Alarm> Watcher::Check(Lookout& lookout) {
  if (!IsDue(lookout.Feel())) return std::nullopt;
  const uint64_t began = Now();
  std::optional<Sight> sight = lookout.Look({});
  const bool is_due = sight && IsDue(sight->pulse);
  std::optional<Alarm> alarm;
  if (is_due && !sight->history.has_holes) alarm = Judge(*sight);
  const uint64_t cost = Now() - began - (sight ? sight->waited : 0);
  next_look_ = Now() + std::max(kQuiet / 2, cost * kCostFactor);
  if (!is_due) return std::nullopt;
  const Pulse& then = sight->pulse;
  if (!alarm && IsReplay() && then.IsQuietFor(kReplayStall)) alarm = Alarm{Ending::kStalled};
  const bool was_quiet = then.IsQuietFor(kQuiet);
  if (was_quiet) judged_move_ = then.moves;
  if (!alarm) return alarm;

  // A job that moved while it was being judged has to be judged again.
  const std::optional<Pulse> now = lookout.FeelAfresh();
  const bool stands =
      now && !now->lacks_host && !now->is_blind &&
      (was_quiet ? now->moves == then.moves : now->longest_wait >= then.longest_wait);
  return stands ? alarm : std::nullopt;
}

}  // namespace ranktape
