#include "analysis/diagnosis/waits/idle_hosts.h"

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "analysis/diagnosis/errors/errors.h"
#include "base/words.h"

namespace ranktape {
namespace {

// Of the file action at `index`, with all that the program moved since its last call or step.
std::string DescribeFileWork(const Job& job, const Actions& actions, size_t index) {
  const Action& last = actions.Peek(index);
  const std::string& path = job.texts[last.path()];
  if (last.new_path() != 0) return "moving or linking " + path + At(job, last.site);
  if (last.act == Act::kRemove) return "removing " + path + At(job, last.site);
  uint64_t bytes = 0;
  for (size_t i = index + 1; i-- > 0;) {
    const Action& action = actions.Peek(i);
    if (!action.IsFile() || action.handle() != last.handle()) continue;
    bytes += action.bytes();
    if (action.act != Act::kOpen) continue;
    const std::string what = bytes == 0 ? path : RoundBytes(bytes) + " of " + path;
    const char* verb = bytes == 0                       ? "opening "
                       : action.mode == OpenMode::kRead ? "reading "
                                                        : "writing ";
    return verb + what + At(job, action.site) +
           (last.act == Act::kClose || last.Failed() ? "" : ", which is still open");
  }
  return "using " + path;
}

// Empty if the tape shows nothing that says more than the rank's counts.
std::string LastDoing(const Job& job, Rank rank) {
  const Actions& actions = job.programs[rank].actions;
  for (size_t i = actions.size(); i-- > 0;) {
    const Action& action = actions.Peek(i);
    if (action.IsFile()) return DescribeFileWork(job, actions, i);
    if (action.act == Act::kCall) return "making " + DescribeAction(job, action);
    // One with no site that came back may only stand for a set-up long before the tape.
    if ((action.act == Act::kInit || action.act == Act::kSplit) &&
        (action.IsOpen() || action.site != 0))
      return "in " + DescribeAction(job, action);
    if (action.act == Act::kOther)
      return "in " + job.texts[action.function()] + At(job, action.site);
    if (action.act == Act::kStep)
      return absl::StrCat("finishing step ", actions.CountsBefore(i).steps, At(job, action.site));
    if (action.act == Act::kSync && action.IsOpen())
      return "waiting for its GPU" + At(job, action.site) + ", with no call outstanding";
    if (action.act == Act::kAlloc && action.site != 0)
      return "allocating " + RoundBytes(action.bytes()) + At(job, action.site);
  }
  return "";
}

// A loader thread that ends over a bad file leaves no other trace. Empty if there is no such sign.
std::string LastFileFailure(const Job& job, Rank rank) {
  const Actions& actions = job.programs[rank].actions;
  std::vector<size_t> uses = actions.Find(kFileActs);
  while (!uses.empty() && actions.Peek(uses.back()).act == Act::kClose) uses.pop_back();
  if (uses.empty()) return "";
  const Action& last = actions.Peek(uses.back());
  if (!last.Failed() || last.os_error() == ENOENT || last.os_error() == EEXIST) return "";
  return absl::StrCat("the last use of a file had failed: \"", std::strerror(last.os_error()),
                      "\" for ", job.texts[last.path()], At(job, last.site));
}

// A helper whose failure the rank has not got past: it left a file unfinished, or the rank has
// finished no step since.
std::optional<size_t> FailedHelper(const History& history, Rank rank) {
  const Job& job = history.job;
  const Actions& own = job.programs[rank].actions;
  const std::vector<size_t> steps = own.Find(AnyOf(Act::kStep));
  for (size_t p = job.programs.size(); p-- > static_cast<size_t>(job.ranks);) {
    const Program& helper = job.programs[p];
    if (helper.owner != rank || helper.is_earlier || !helper.end.Failed()) continue;
    if (helper.end.how == End::How::kKilled && helper.end.code == SIGTERM) continue;
    const bool left_work = helper.actions.Find(AnyOf(Act::kOpen)).size() >
                           helper.actions.Find(AnyOf(Act::kClose)).size();
    if (history.reenacted || left_work || steps.empty() ||
        helper.end.time > own[steps.back()].start)
      return p;
  }
  return std::nullopt;
}

// A free waits for the whole device, and may hold a lock that launches need.
std::optional<Finding> FindFreeInTheWay(const Job& job, const WaitGraph& graph,
                                        const std::vector<Rank>& idle) {
  const ProcessId process = job.programs[idle[0]].process;
  for (Rank rank = 0; rank < job.ranks && process != 0; ++rank) {
    const std::optional<Action>& blocked = graph.BlockedIn(rank);
    if (job.programs[rank].process != process || !graph.IsStuck(rank) || !blocked ||
        blocked->act != Act::kFree)
      continue;
    const std::optional<Devices::Call> call = graph.HeldUpBy(rank);
    if (!call) continue;
    Finding finding = FindingAt(job, {static_cast<size_t>(rank), call->action}, Cause::kDeadlock);
    finding.site = blocked->site;
    finding.stack = blocked->stack;
    const std::string thread =
        blocked->thread == 0 ? "the main thread" : "thread " + job.texts[blocked->thread];
    finding.chain = {absl::StrCat(thread, " freed memory of rank ", rank, At(job, blocked->site),
                                  ", which waits for all work on that GPU"),
                     "that work needs " + NameRanks(idle) +
                         ", whose launch in the same process is held up by the free"};
    finding.fix = "Launch the calls of all GPUs in one NCCL group, and free nothing in between.";
    return finding;
  }
  return std::nullopt;
}

}  // namespace

Finding ExplainIdleHosts(const History& history, const WaitGraph& graph,
                         const std::vector<Rank>& ranks) {
  const Job& job = history.job;
  Finding stall = FindingAtEnd(job, ranks[0], Cause::kStall);
  // Where every rank stands still, none waits for another.
  const bool is_all = ranks.size() > 1 && static_cast<int>(ranks.size()) == job.ranks;
  stall.culprits = is_all ? std::vector<Rank>{} : ranks;
  // All that the tape holds of such a rank belongs to an earlier run, which went well.
  if (std::ranges::count(history.not_started, ranks[0]) > 0) {
    stall.site = stall.stack = 0;
    stall.chain = {NameRanks(ranks) + " finished one run, and never joined the next"};
    stall.fix = "Find why its new process did not start, or ended before it joined the group.";
    return stall;
  }
  stall.chain = {NameRanks(ranks) +
                 (IsFrozen(job.programs[ranks[0]]) ? " was stopped and issued nothing more"
                  : graph.BlockedIn(ranks[0])      ? " issued nothing more"
                                              : " stayed in host code and issued nothing more") +
                 (stall.site != 0 ? ", last seen" : "") + At(job, stall.site)};

  std::optional<Finding> cause;
  for (const Rank rank : ranks) {
    std::optional<Finding> own = UnrecoveredError(job, rank);
    if (const auto helper = own ? std::nullopt : FailedHelper(history, rank))
      own = ExplainFailure(history, *helper);
    if (!own || own->cause == Cause::kUnknown) continue;
    if (!cause) cause = own;
    if (own->cause == cause->cause) cause->culprits.push_back(rank);
  }
  // A thread that died belongs to its process, and so to no one of that process's ranks.
  if (cause && is_all && job.programs[ranks[0]].process != 0 &&
      job.programs[ranks[0]].process == job.programs[ranks.back()].process &&
      cause->cause == Cause::kException)
    cause->culprits.clear();
  if (cause) {
    cause->chain.push_back(stall.chain[0]);
    return *cause;
  }
  if (std::optional<Finding> free = FindFreeInTheWay(job, graph, ranks)) return *free;
  if (history.engine == "imported" && graph.BlockedIn(ranks[0]))
    stall.fix = "Look on that GPU for a kernel that never ends, and for Xid errors in dmesg.";
  if (const std::string doing = LastDoing(job, ranks[0]); !doing.empty())
    stall.chain.push_back(job.NameOf(ranks[0]) + " was last " + doing);
  if (std::string failure = LastFileFailure(job, ranks[0]); !failure.empty())
    stall.chain.push_back(std::move(failure));
  if (is_all) stall.chain.emplace_back("no rank waits for another");
  return stall;
}

}  // namespace ranktape
