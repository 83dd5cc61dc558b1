#include "recorder/supervisor/launch_watcher.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace ranktape {
namespace {

// A healthy job's host is ahead of its GPU too, and waits for about one kernel in each launch.
constexpr uint64_t kLongLaunch = 250 * kMillisecond;
constexpr uint64_t kOwnerCheck = 5 * kSecond;

}  // namespace

void LaunchWatcher::Poll() {
  const uint64_t now = Now();
  seen_.resize(std::min(session_.launch_counters_used.load(), Session::kLaunchCounters));
  for (size_t i = 0; i < seen_.size(); ++i) {
    if (session_.launch_counters[i].owner != 0) Check(session_.launch_counters[i], seen_[i], now);
  }
}

void LaunchWatcher::Check(LaunchCounter& counter, Seen& seen, uint64_t now) {
  const ProcessId process = counter.process;
  const auto note = [&](uint64_t time, Flags flags) {
    due_[process].push_back({.time = time,
                             .stream = counter.stream,
                             .thread = counter.thread,
                             .kind = Kind::kLaunchWait,
                             .flags = flags,
                             .device = counter.device});
  };
  if (const uint64_t count = counter.count; count != seen.count) {
    if (seen.is_reported) note(now, 0);
    seen = {.count = count, .since = now, .checked = now};
    return;
  }
  if (seen.count % 2 == 1 && !seen.is_reported && now > seen.since + kLongLaunch) {
    seen.is_reported = true;
    note(seen.since, kWaited);
  }
  if (now < seen.checked + kOwnerCheck) return;
  seen.checked = now;
  const std::string task = absl::StrCat("/proc/", PidOf(process), "/task/", counter.owner.load());
  if (access(task.c_str(), F_OK) == 0) return;
  seen = {};
  counter.count = 0;
  counter.owner = 0;
  counter.process = 0;
}

std::vector<Record> LaunchWatcher::Take(ProcessId process) {
  auto records = due_.extract(process);
  return records ? std::move(records.mapped()) : std::vector<Record>();
}

}  // namespace ranktape
