#include "analysis/diagnosis/waits/waits.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "analysis/diagnosis/errors/errors.h"
#include "analysis/diagnosis/waits/cycles.h"
#include "analysis/diagnosis/waits/idle_hosts.h"
#include "tape/job/sites.h"

namespace ranktape {
namespace {

constexpr size_t kMaxWaitLines = 6;

Finding BlameLeavers(const Job& job, const std::vector<Rank>& ranks) {
  Finding finding = FindingAtEnd(job, ranks[0], Cause::kEarlyExit);
  const std::string symptom = NameRanks(ranks) + " exited before its calls had finished" +
                              (finding.site != 0 ? ", last seen" : "") + At(job, finding.site);
  if (std::optional<Finding> error = UnrecoveredError(job, ranks[0])) finding = *error;
  finding.culprits = ranks;
  finding.chain.push_back(symptom);
  return finding;
}

// The rules would finish what these ranks wait for, and yet it did not finish.
Finding SuspectTransport(const Job& job, const WaitGraph& graph, const std::vector<Rank>& ranks) {
  for (const Rank rank : ranks) {
    if (std::optional<Finding> error = UnrecoveredError(job, rank)) {
      error->chain.emplace_back("all ranks had arrived, and their call never completed");
      return *error;
    }
  }
  Finding finding{
      .cause = Cause::kTransport,
      .chain = {"all ranks issued their calls, the calls agree, and they did not complete"}};
  if (const auto call = graph.devices().OldestUnconfirmed(ranks[0])) {
    finding.chain.push_back(absl::StrCat("the oldest that rank ", ranks[0],
                                         " did not see finish is ",
                                         DescribeAction(job, graph.devices().ActionOf(*call))));
  }
  return finding;
}

// An injected error that NCCL reports only when asked leaves the rank's stream standing.
std::optional<Finding> FindUnseenError(const Job& job, const WaitGraph& graph) {
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Program& program = job.programs[rank];
    if (!graph.BlockedIn(rank)) continue;
    for (const size_t error : DeviceErrors(program)) {
      if (program.actions.Peek(error).Has(kNccl) && WasInjected(program, error))
        return BlameError(job, {static_cast<size_t>(rank), error}, true);
    }
  }
  return std::nullopt;
}

// No wait is hopeless, and yet the job stands still.
std::optional<Finding> ExplainStandstill(const History& history, const WaitGraph& graph) {
  const Job& job = history.job;
  if (auto error = history.is_running ? std::nullopt : FindUnseenError(job, graph)) return error;
  std::vector<Rank> busy;
  std::vector<Rank> in_calls;   // Blocked on calls that ought to have finished.
  std::vector<Rank> in_device;  // Blocked with none outstanding.
  bool any_waiting = false;
  bool any_unknown = false;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const End& end = job.programs[rank].end;
    if (graph.IsWaiting(rank)) {
      any_waiting = true;
    } else if (graph.BlockedIn(rank)) {
      (graph.devices().OldestUnconfirmed(rank) ? in_calls : in_device).push_back(rank);
    } else if (end.how == End::How::kBusy) {
      busy.push_back(rank);
    } else {
      any_unknown = any_unknown || !end.IsGone();
    }
  }
  const bool is_overdue = history.gave_up || history.stalled;
  // A rank that waits for an unknown one, or alone for its own GPU, says nothing of the transport.
  if (is_overdue && !in_calls.empty() && (!any_waiting || (!any_unknown && in_calls.size() > 1)))
    return SuspectTransport(job, graph, in_calls);
  if (any_waiting && (any_unknown || !in_calls.empty())) return std::nullopt;
  if (is_overdue && !in_device.empty()) return ExplainIdleHosts(history, graph, in_device);
  if (busy.empty() || any_waiting) return std::nullopt;
  return ExplainIdleHosts(history, graph, busy);
}

std::optional<Finding> Explain(const History& history, const WaitGraph& graph) {
  const Job& job = history.job;
  if (!graph.AnyStuck()) return ExplainStandstill(history, graph);
  if (const auto left = AwaitedRanks(job, graph, End::How::kExited); !left.empty())
    return BlameLeavers(job, left);
  if (const auto busy = AwaitedRanks(job, graph, End::How::kBusy);
      graph.OnlyBusyRanksAreMissing() && !busy.empty())
    return ExplainIdleHosts(history, graph, busy);
  if (!graph.Cycle().empty()) return ExplainCycle(history, graph);
  // Even the calls that a stopped process had issued may never finish.
  std::vector<Rank> frozen;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (IsFrozen(job.programs[rank])) frozen.push_back(rank);
  }
  return frozen.empty() ? Finding{} : ExplainIdleHosts(history, graph, frozen);
}

}  // namespace

std::optional<Finding> ExplainWaits(const History& history, const WaitGraph& graph) {
  std::optional<Finding> finding = Explain(history, graph);
  if (finding) finding->outcome = Outcome::kHang;
  return finding;
}

std::vector<Rank> AwaitedRanks(const Job& job, const WaitGraph& graph, End::How how) {
  std::set<Rank> ranks;
  for (const WaitGraph::Slot slot : graph.SlotsBehindStuckRanks()) {
    for (const Rank rank : graph.Missing(slot)) {
      if (rank != kNoRank && job.programs[rank].end.how == how) ranks.insert(rank);
    }
  }
  return {ranks.begin(), ranks.end()};
}

std::vector<std::string> DescribeWaits(const Job& job, const WaitGraph& graph,
                                       const std::vector<Rank>& culprits) {
  struct WaitLine {
    std::string text;
    std::vector<Rank> ranks;
    bool is_near = false;
  };
  const auto is_culprit = [&](Rank rank) {
    return std::binary_search(culprits.begin(), culprits.end(), rank);
  };
  std::map<WaitGraph::Slot, std::pair<std::string, bool>> awaited;
  std::map<std::pair<TextId, TextId>, std::string> callers;
  std::map<std::string, size_t> known;
  std::vector<WaitLine> alike;
  size_t waiting = 0;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const auto call = graph.IsWaiting(rank) ? graph.HeldUpBy(rank) : std::nullopt;
    if (!call) continue;
    const auto [whom, is_new] = awaited.try_emplace({call->channel, call->slot});
    if (const auto missing = is_new ? graph.Missing(whom->first) : std::vector<Rank>();
        !missing.empty())
      whom->second = {" for " + NameRanks(missing), std::ranges::any_of(missing, is_culprit)};
    const Action& action = graph.devices().ActionOf(*call);
    // With no culprit there is no stack to show, and the caller may be what tells the sides apart.
    const auto [caller, is_first] = callers.try_emplace({action.site, action.stack});
    if (is_first && culprits.empty())
      caller->second = CallerOf(job.texts[action.site], job.texts[action.stack]);
    const std::string text = whom->second.first + " in " + DescribeAction(job, action) +
                             (caller->second.empty() ? "" : ", from " + caller->second);
    const size_t index = known.try_emplace(text, alike.size()).first->second;
    if (index == alike.size()) alike.push_back({text});
    alike[index].ranks.push_back(rank);
    alike[index].is_near = alike[index].is_near || whom->second.second || is_culprit(rank);
    ++waiting;
  }
  if (alike.size() > kMaxWaitLines) {
    std::stable_partition(alike.begin(), alike.end(),
                          [](const WaitLine& line) { return line.is_near; });
    alike.resize(kMaxWaitLines - 2);
  }
  std::vector<std::string> lines;
  for (const WaitLine& line : alike) {
    lines.push_back(NameRanks(line.ranks) + (line.ranks.size() == 1 ? " waits" : " wait") +
                    line.text);
    waiting -= line.ranks.size();
  }
  if (waiting > 0) lines.push_back(absl::StrCat(waiting, " more ranks wait in other calls"));
  return lines;
}

}  // namespace ranktape
