#include "recorder/supervisor/watch/stack_sampler.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "recorder/supervisor/symbols/python_stack.h"

namespace ranktape {
namespace {

constexpr uint64_t kFirstSample = 2 * kSecond;
// Sampling takes at most one part in so many of the supervisor's time.
constexpr uint64_t kSamplingShare = 50;
constexpr size_t kMaxSideStacks = 32;

}  // namespace

void StackSampler::Poll() {
  const uint64_t now = Now();
  if (now < next_) return;
  const auto& activities = collector_.activities();
  std::erase_if(sampled_, [&](const auto& entry) { return !activities.contains(entry.first); });
  // A rank that is late to join is so far only a sibling of the others.
  std::set<int> launchers;
  for (const auto& [process, activity] : activities) {
    if (activity.is_rank()) launchers.insert(activity.parent());
  }
  for (const auto& [process, activity] : activities) {
    if (!launchers.contains(activity.parent()) || activity.IsWaiting() || !activity.interpreter())
      continue;
    const uint64_t since = activity.moved();
    uint64_t& sampled = sampled_[process];
    if (now < since + std::max(kFirstSample, 2 * (std::max(sampled, since) - since))) continue;
    sampled = now;
    const auto frames = ReadPythonStack(PidOf(process), *activity.interpreter());
    if (!frames.empty())
      collector_.Note({.object = process, .kind = Kind::kSampled}, absl::StrJoin(frames, "\n"));
  }
  next_ = now + kSamplingShare * (Now() - now);
}

void SampleThreadsAndHelpers(Collector& collector, ProcessId rank) {
  std::set<std::pair<Flags, std::vector<std::string>>> stacks;
  std::set<int> family = {PidOf(rank)};
  // Ids rise with the start time, so a parent comes before its children.
  for (const auto& [process, activity] : collector.activities()) {
    const bool is_helper =
        family.contains(activity.parent()) &&
        (!activity.is_rank() || activity.rank() == collector.activities().at(rank).rank());
    if (is_helper) family.insert(PidOf(process));
    if ((!is_helper && process != rank) || !activity.interpreter()) continue;
    if (stacks.size() >= kMaxSideStacks) break;
    if (is_helper)
      stacks.emplace(kHelper, ReadPythonStack(PidOf(process), *activity.interpreter()));
    for (auto& frames : ReadOtherPythonStacks(PidOf(process), *activity.interpreter()))
      stacks.emplace(is_helper ? kHelper | kThread : kThread, std::move(frames));
  }
  for (const auto& [flags, frames] : stacks) {
    if (frames.empty()) continue;
    collector.Note({.object = rank, .kind = Kind::kSampled, .flags = flags},
                   absl::StrJoin(frames, "\n"));
  }
}

}  // namespace ranktape
