#include "recorder/supervisor/watch/vigil.h"

#include <cstdio>

#include "analysis/report/report.h"

namespace ranktape {
namespace {

// How long a job may stand still after a fault has blocked a part of it for good.
constexpr uint64_t kPatienceWithFaults = 10 * kSecond;

size_t CountWorkers(const Recording& recording) {
  if (!recording.replay) return 0;
  return recording.workers != 0 ? recording.workers : recording.commands.size();
}

}  // namespace

Vigil::Vigil(const Recording& recording, Said said)
    : recording_(recording),
      watcher_(CountWorkers(recording)),
      stalls_(recording.stall_after_ns, said.stall),
      has_reported_(said.hang) {}

std::optional<Sentence> Vigil::Check(Lookout& lookout) {
  const Pulse pulse = lookout.Feel();
  if (pulse.lacks_host && recording_.replay) return Sentence{Ending::kStalled};
  if (pulse.is_blind) return std::nullopt;
  // The ranks may be started again, and hang anew.
  has_reported_ = has_reported_ && pulse.longest_wait > kSecond;
  if (has_reported_) return std::nullopt;
  if (pulse.lacks_host) return CheckForStalls(lookout);
  const std::optional<Alarm> alarm = watcher_.Check(lookout);
  if (!alarm) {
    // Such as a launcher that waits for a frozen rank, whose peers have finished.
    const auto is_left_blocked = [](const Pulse& now) {
      return now.is_blocked_by_fault && now.quiet > kPatienceWithFaults && !now.lacks_host;
    };
    if (recording_.end_on_hang && is_left_blocked(pulse) &&
        is_left_blocked(lookout.FeelAfresh().value_or(Pulse{})))
      return Sentence{Ending::kStalled};
    return CheckForStalls(lookout);
  }
  if (recording_.end_on_hang) {
    if (alarm->in_doubt) return std::nullopt;
    return Sentence{alarm->ending, ReportText(alarm->verdict)};
  }
  has_reported_ = true;
  if (recording_.IsUnattended()) return std::nullopt;
  std::fprintf(stderr,
               "\nranktape: this job can no longer finish%s. It is left running; --on-hang end "
               "would end it.\n\n%s\n",
               alarm->in_doubt ? ", unless a rank gives up its wait" : "",
               ReportText(alarm->verdict).c_str());
  return std::nullopt;
}

std::optional<Sentence> Vigil::CheckForStalls(Lookout& lookout) {
  const std::string report = recording_.stall_after_ns == 0 ? "" : stalls_.Check(lookout);
  if (report.empty()) return std::nullopt;
  if (recording_.end_on_stall) return Sentence{Ending::kStalled, report};
  std::fprintf(stderr,
               "\nranktape: this job has stalled for %g s. It may only be slow, and is left "
               "running.\n\n%s\n",
               static_cast<double>(recording_.stall_after_ns) / kSecond, report.c_str());
  return std::nullopt;
}

}  // namespace ranktape
