// One sentence for each fact of diagnosis/waits/facts.h, and the lines that list who waits.

#include <algorithm>
#include <cstring>
#include <map>

#include "absl/strings/str_cat.h"
#include "analysis/report/sentences/sentences.h"
#include "base/words.h"
#include "tape/job/sites.h"

namespace ranktape {
namespace {

constexpr size_t kMaxWaitLines = 6;

std::string Word(const Phrases&, const fact::WaitCycle& cycle) {
  return NameRanks(cycle.ranks) +
         (cycle.ranks.size() == 1 ? " waits for itself" : " wait for each other");
}

std::string Word(const Phrases& say, const fact::CallsInOtherOrder& order) {
  return NameRanks(order.ranks) + " made calls in another order than the rest" + say.At(order.site);
}

std::string Word(const Phrases& say, const fact::FewerGroups& fewer) {
  return NameRanks(fewer.ranks) + " had made fewer groups than " + NameRanks(fewer.others) +
         ", and so cannot meet them in the next" + say.At(fewer.site);
}

std::string Word(const Phrases& say, const fact::GroupBegunBySome& begun) {
  return "only " + NameRanks(begun.ranks) + " began " + say.Call(begun.set_up) +
         (begun.changed_device ? ", having moved to another device" : "");
}

std::string Word(const Phrases& say, const fact::GroupSkipped& skipped) {
  return NameRanks(skipped.ranks) + " went on without " + say.Call(skipped.set_up);
}

std::string Word(const Phrases& say, const fact::ExitedWithCallsPending& exited) {
  return NameRanks(exited.ranks) + " exited before its calls had finished" +
         say.LastSeenAt(exited.last_site);
}

std::string Word(const Phrases&, const fact::MatchingCallsStuck& stuck) {
  std::string text = "all ranks issued their calls, the calls agree, and they did not complete";
  if (stuck.have_started) return text;
  return text + ": either a GPU is stuck in a kernel before its call, or the transport has failed";
}

std::string GpusOf(const std::vector<Rank>& ranks) {
  return (ranks.size() == 1 ? "the GPU of " : "the GPUs of ") + NameRanks(ranks);
}

std::string Word(const Phrases& say, const fact::GpuNeverArrived& late) {
  return GpusOf(late.ranks) + " never reached " + say.Call(late.call) +
         ": work that was queued before it has not ended";
}

std::string Word(const Phrases&, const fact::GpusWaitInCalls& arrived) {
  return GpusOf(arrived.ranks) + (arrived.ranks.size() == 1 ? " waits" : " wait") + " inside NCCL";
}

std::string Word(const Phrases&, const fact::KernelsOrIdleRanks& sides) {
  return GpusOf(sides.on_gpu) + " stayed in kernels that are not NCCL's, and " +
         NameRanks(sides.on_cpu) +
         " stayed in host code: either those kernels are stuck, or they wait for " +
         NameRanks(sides.on_cpu) + " in communication that is not recorded";
}

std::string Word(const Phrases&, const fact::KernelsWaitUnseen& waiting) {
  return GpusOf(waiting.ranks) + " stayed in kernels that can wait for other ranks outside NCCL";
}

std::string Word(const Phrases& say, const fact::IdleBehindCall& idle) {
  return NameRanks(idle.ranks) + " issued nothing more either, behind the unfinished " +
         say.Call(idle.call);
}

std::string Word(const Phrases&, const fact::BlockedInLaunches& blocked) {
  return NameRanks(blocked.ranks) +
         " blocked in a launch, which waited for the calls that were already queued";
}

std::string Word(const Phrases&, const fact::CallStuckAfterError&) {
  return "all ranks had arrived, and their call never completed";
}

std::string Word(const Phrases& say, const fact::OldestUnfinishedCall& oldest) {
  return "the oldest that " + say.Who(oldest.rank) + " did not see finish is " +
         say.Call(oldest.call);
}

std::string Word(const Phrases&, const fact::NeverJoinedNextRun& absent) {
  return NameRanks(absent.ranks) + " finished one run, and never joined the next";
}

std::string Word(const Phrases& say, const fact::NeverJoined& absent) {
  const std::string who = absl::StrCat(NameRanks(absent.ranks), " of ", say.job().ranks);
  if (absent.launched == 0)
    return who + " never joined the job, and no recorded process is such a rank";
  return absl::StrCat(who, absent.ranks.size() == 1 ? " was" : " were",
                      " never started: the launcher started only ", absent.launched);
}

std::string Word(const Phrases& say, const fact::WaitInStore& wait) {
  const std::string& key = say.Text(wait.key);
  return NameRanks(wait.ranks) + (wait.ranks.size() == 1 ? " waits" : " wait") +
         (key == "rendezvous" ? " in the rendezvous" : " in the store for the key " + key) +
         say.At(wait.site);
}

std::string Word(const Phrases& say, const fact::LockNotHeld& lock) {
  return NameRanks(lock.ranks) + (lock.ranks.size() == 1 ? " waits" : " wait") +
         " for the lock file " + say.Text(lock.path) + ", which no live process of the job holds";
}

std::string Word(const Phrases& say, const fact::RanksIdle& idle) {
  using State = fact::RanksIdle::State;
  const char* how = idle.state == State::kFrozen  ? " was stopped and"
                    : idle.state == State::kOnCpu ? " stayed in host code and"
                                                  : "";
  return NameRanks(idle.ranks) + how + " issued nothing more" + say.LastSeenAt(idle.last_site);
}

std::string DescribeActivity(const Phrases& say, const fact::LastAction& last) {
  const Action& action = *last.action;
  switch (action.act) {
    case Act::kCall:
      return "making " + say.Call(&action);
    case Act::kInit:
    case Act::kSplit:
      return "in " + say.Call(&action);
    case Act::kStep:
      return absl::StrCat("finishing step ", last.steps, say.At(action.site));
    case Act::kSync:
      return "waiting for its GPU" + say.At(action.site) + ", with no call outstanding";
    case Act::kAlloc:
      return "allocating " + RoundBytes(action.bytes()) + say.At(action.site);
    default:
      return "in " + say.Text(action.function()) + say.At(action.site);
  }
}

std::string Word(const Phrases& say, const fact::LastAction& last) {
  return say.Who(last.rank) + " was last " + DescribeActivity(say, last);
}

const char* VerbOf(fact::LastFileWork::Work work) {
  using Work = fact::LastFileWork::Work;
  switch (work) {
    case Work::kMove:
      return "moving or linking";
    case Work::kRemove:
      return "removing";
    case Work::kOpen:
      return "opening";
    case Work::kRead:
      return "reading";
    case Work::kWrite:
      return "writing";
    case Work::kUse:
      break;
  }
  return "using";
}

std::string Word(const Phrases& say, const fact::LastFileWork& last) {
  return absl::StrCat(say.Who(last.rank), " was last ", VerbOf(last.work), " ",
                      last.bytes == 0 ? "" : RoundBytes(last.bytes) + " of ", say.Text(last.path),
                      say.At(last.site), last.is_still_open ? ", which is still open" : "");
}

std::string Word(const Phrases& say, const fact::LastFileUseFailed& error) {
  return absl::StrCat("the last use of a file had failed: \"", std::strerror(error.os_error),
                      "\" for ", say.Text(error.path), say.At(error.site));
}

std::string Word(const Phrases& say, const fact::SideWorkStands& side) {
  const char* who = side.is_loader ? "a loader's worker" : side.is_helper ? "a helper" : "a thread";
  return absl::StrCat(who, " of ", say.Who(side.rank), " stands at ", side.site);
}

std::string Word(const Phrases&, const fact::NobodyWaits&) { return "no rank waits for another"; }

std::string Word(const Phrases&, const fact::BusyRanksAwaited& busy) {
  return "others wait for " + NameRanks(busy.ranks) + " in host code";
}

std::string Word(const Phrases& say, const fact::FreeWaitsForGpu& blocked) {
  const std::string thread =
      blocked.thread == 0 ? "the main thread" : "thread " + say.Text(blocked.thread);
  return thread + " freed memory of " + say.Who(blocked.rank) + say.At(blocked.site) +
         ", which waits for all work on that GPU";
}

std::string Word(const Phrases&, const fact::LaunchBlockedByFree& blocked) {
  return "that work needs " + NameRanks(blocked.ranks) +
         ", whose launch in the same process is held up by the free";
}

// The ranks whose waits read the same.
struct WaitLine {
  std::string text;  // All that follows "ranks 0,2 wait".
  std::vector<Rank> ranks;
  bool is_near_culprit = false;
};

std::vector<WaitLine> FoldWaits(const Phrases& say, const WaitList& waits,
                                const std::vector<Rank>& culprits) {
  const auto is_culprit = [&](Rank rank) { return std::ranges::binary_search(culprits, rank); };
  std::vector<WaitLine> awaited;
  awaited.reserve(waits.awaited.size());
  for (const std::vector<Rank>& ranks : waits.awaited) {
    awaited.push_back({.text = ranks.empty() ? "" : " for " + NameRanks(ranks),
                       .is_near_culprit = std::ranges::any_of(ranks, is_culprit)});
  }
  std::map<std::pair<TextId, TextId>, std::string> callers;  // By site and stack.
  std::map<std::string, size_t> indices;                     // Into `lines`, by text.
  std::vector<WaitLine> lines;
  for (const WaitList::Wait& wait : waits.by_rank) {
    // With no culprit there is no stack to show, and the caller may be what tells the sides apart.
    const auto [caller, is_new] = callers.try_emplace({wait.call.site, wait.call.stack});
    if (is_new && culprits.empty())
      caller->second = CallerOf(say.Text(wait.call.site), say.Text(wait.call.stack));
    const std::string text = awaited[wait.awaited].text + " in " + say.Call(&wait.call) +
                             (caller->second.empty() ? "" : ", from " + caller->second);
    const size_t index = indices.try_emplace(text, lines.size()).first->second;
    if (index == lines.size()) lines.push_back({text});
    lines[index].ranks.push_back(wait.rank);
    if (awaited[wait.awaited].is_near_culprit || is_culprit(wait.rank))
      lines[index].is_near_culprit = true;
  }
  return lines;
}

}  // namespace

std::string Sentence(const Phrases& say, const fact::AboutWaits& any) {
  return std::visit([&](const auto& one) { return Word(say, one); }, any);
}

std::vector<std::string> DescribeWaits(const Phrases& say, const WaitList& waits,
                                       const std::vector<Rank>& culprits) {
  std::vector<WaitLine> shown = FoldWaits(say, waits, culprits);
  if (shown.size() > kMaxWaitLines) {
    std::stable_partition(shown.begin(), shown.end(),
                          [](const WaitLine& line) { return line.is_near_culprit; });
    shown.resize(kMaxWaitLines - 2);
  }
  std::vector<std::string> lines;
  size_t not_shown = waits.by_rank.size();
  for (const WaitLine& line : shown) {
    lines.push_back(NameRanks(line.ranks) + (line.ranks.size() == 1 ? " waits" : " wait") +
                    line.text);
    not_shown -= line.ranks.size();
  }
  if (not_shown > 0) lines.push_back(absl::StrCat(not_shown, " more ranks wait in other calls"));
  return lines;
}

}  // namespace ranktape
