#include "recorder/watcher.h"

#include <algorithm>

#include "analysis/diagnosis.h"
#include "analysis/recorded.h"
#include "analysis/wait_graph.h"

namespace ranktape {
namespace {

constexpr uint64_t kQuiet = kSecond;
// Ranks that are stuck are given this long for the others to come to rest too, so that the verdict
// does not depend on who was slowest.
constexpr uint64_t kSettle = 3 * kSecond;
constexpr uint64_t kSettleInReplay = 20 * kSecond;
// A rank that polls may have a timeout of its own, and one with a spare thread may yet break a
// cycle.
constexpr uint64_t kBenefitOfDoubt = 10 * kSecond;
// A replay has no host code. If it stands still this long without proof, the transport is at fault.
constexpr uint64_t kReplayStall = 120 * kSecond;
// Reading the tape takes at most this share of the time.
constexpr uint64_t kCostFactor = 10;

}  // namespace

bool Watcher::IsDue(const Collector& collector, uint64_t now) const {
  if (now < next_look_ || collector.moved() == 0) return false;
  const bool all_quiet = now > collector.moved() + kQuiet;
  if (replay_) return all_quiet;
  return std::any_of(
      collector.activities().begin(), collector.activities().end(), [&](const auto& entry) {
        return entry.second.IsWaiting() && (all_quiet || now > entry.second.moved + kSettle);
      });
}

std::optional<Ending> Watcher::Check(Collector& collector) {
  const uint64_t now = Now();
  if (!IsDue(collector, now)) return std::nullopt;
  collector.Poll(true);
  if (!IsDue(collector, now)) return std::nullopt;
  absl::StatusOr<History> history = LoadRecorded(tape_, attempt_began_);
  while (history.ok() && history->restarted_at > attempt_began_) {
    attempt_began_ = history->restarted_at;
    history = LoadRecorded(tape_, attempt_began_);
  }
  const uint64_t quiet = now - std::min(now, collector.moved());
  std::optional<Ending> ending;
  if (replay_ && quiet > kReplayStall) ending = Ending::kStalled;

  if (history.ok() && !history->has_holes && !history->gave_up) {
    const Job& job = history->job;
    const WaitGraph graph(job, job.rendezvous);
    uint64_t stuck_for = kNever;
    bool polls = false;
    bool has_spare_threads = false;
    for (Rank rank = 0; rank < job.ranks; ++rank) {
      const auto activity = collector.activities().find(job.programs[rank].process);
      if (!graph.IsStuck(rank) || activity == collector.activities().end()) continue;
      stuck_for = std::min(stuck_for, now - std::min(now, activity->second.moved));
      polls = polls || activity->second.polls;
      has_spare_threads = has_spare_threads || activity->second.HasSpareThreads();
    }
    const auto is_running = [](const Program& program) {
      return program.end.how == End::How::kRunning;
    };
    const bool at_rest =
        graph.IsAtRest() && quiet > kQuiet &&
        !(replay_ && std::any_of(job.programs.begin() + job.ranks, job.programs.end(), is_running));
    // A worker that has not said who it is yet looks like a rank that is not on the tape.
    const bool all_known =
        !replay_ || std::all_of(collector.activities().begin(), collector.activities().end(),
                                [](const auto& entry) { return entry.second.is_worker; });
    if (stuck_for != kNever && (at_rest || stuck_for > (replay_ ? kSettleInReplay : kSettle))) {
      history->gaps.clear();
      verdict_ = Diagnose(*history);
      const bool in_doubt =
          !replay_ && (polls || (has_spare_threads && verdict_.cause == Cause::kDeadlock));
      if (!in_doubt || stuck_for > kBenefitOfDoubt) ending = Ending::kHang;
    } else if (replay_ && at_rest && all_known) {
      ending = Ending::kAtRest;
    }
  }
  next_look_ = Now() + std::max(kQuiet / 2, (Now() - now) * kCostFactor);
  // What moved while the tape was being read has not been judged.
  const uint64_t moved = collector.moved();
  collector.Poll(true);
  return collector.moved() == moved || quiet <= kQuiet ? ending : std::nullopt;
}

}  // namespace ranktape
