#include "analysis/waits.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/divergence.h"
#include "analysis/errors.h"
#include "analysis/model.h"

namespace ranktape {
namespace {

constexpr size_t kMaxLines = 6;

// The call that holds the rank up, which for a rank that is blocked for a sibling is the sibling's.
const Devices::Call* HeldUpBy(const WaitGraph& graph, Rank rank) {
  for (const WaitGraph::Slot slot : graph.Holdups(rank)) {
    const Devices::Channel& channel = graph.devices().channels()[slot.channel];
    for (size_t member = 0; member < channel.members.size(); ++member) {
      const Devices::Call* call = graph.devices().CallAt(channel, member, slot.index);
      if (call != nullptr && call->rank == rank && !call->done) return call;
    }
  }
  return nullptr;
}

Finding ExplainCycle(const Job& job, const WaitGraph& graph, const std::vector<Rank>& cycle) {
  // Ranks that wait in one slot agree on the order. Any others differ from them.
  std::map<WaitGraph::Slot, std::vector<Rank>> by_slot;
  std::map<Rank, const Devices::Call*> calls;
  for (const Rank rank : cycle) {
    if (const Devices::Call* call = HeldUpBy(graph, rank)) {
      by_slot[{call->channel, call->slot}].push_back(rank);
      calls[rank] = call;
    }
  }
  Finding finding{.cause = Cause::kDeadlock, .where = {static_cast<size_t>(cycle[0]), SIZE_MAX}};
  for (const auto& [slot, ranks] : by_slot) {
    if (ranks.size() * 2 <= calls.size() || ranks.size() == calls.size()) continue;
    for (const Rank rank : ranks) calls.erase(rank);
    const Devices::Call& call = *calls.begin()->second;
    finding = FindingAt(job, {static_cast<size_t>(call.rank), call.action}, Cause::kDeadlock);
    finding.culprits.clear();
    for (const auto& [rank, own] : calls) finding.culprits.push_back(rank);
    break;
  }
  finding.chain = {finding.culprits.empty()
                       ? NameRanks(cycle) +
                             (cycle.size() == 1 ? " waits for itself" : " wait for each other")
                       : NameRanks(finding.culprits) +
                             " made calls in another order than the rest" + At(job, finding.site)};
  return finding;
}

// Whether the rank waits in a call that none of its last step's was like. A cycle among a loop's
// own calls is a matter of their order, whatever errors came before.
bool HasLeftItsLoop(const Job& job, const WaitGraph& graph, Rank rank) {
  const Devices::Call* call = HeldUpBy(graph, rank);
  if (call == nullptr) return false;
  const std::vector<Action>& actions = job.programs[rank].actions;
  const Action& now = actions[call->action];
  int steps = 0;
  for (size_t i = call->action; i-- > 0 && steps < 2;) {
    const Action& before = actions[i];
    if (before.act == Act::kStep) ++steps;
    if (before.act == now.act && before.group == now.group && before.operation == now.operation &&
        before.site == now.site)
      return false;
  }
  return true;
}

// Ranks that ended in this way, and that stuck ranks wait for.
std::vector<Rank> Awaited(const Job& job, const WaitGraph& graph, End::How how) {
  std::set<Rank> ranks;
  for (const WaitGraph::Slot slot : graph.SlotsBehindStuckRanks()) {
    for (const Rank rank : graph.Missing(slot)) {
      if (rank != kNoRank && job.programs[rank].end.how == how) ranks.insert(rank);
    }
  }
  return {ranks.begin(), ranks.end()};
}

Finding BlameAbsent(const Job& job, const std::vector<Rank>& ranks, Cause cause, const char* what) {
  Finding finding = FindingAtEnd(job, ranks[0], cause);
  const std::string symptom =
      NameRanks(ranks) + what + (finding.site != 0 ? ", last seen" : "") + At(job, finding.site);
  if (std::optional<Finding> error = UnrecoveredError(job, ranks[0])) finding = *error;
  finding.culprits = ranks;
  finding.chain.push_back(symptom);
  return finding;
}

std::optional<Finding> Explain(const History& history, const WaitGraph& graph) {
  const Job& job = history.job;
  if (graph.AnyStuck()) {
    if (const auto left = Awaited(job, graph, End::How::kExited); !left.empty()) {
      return BlameAbsent(job, left, Cause::kEarlyExit, " exited before its calls had finished");
    }
    if (const auto busy = Awaited(job, graph, End::How::kBusy);
        graph.OnlyBusyHostsAreMissing() && !busy.empty()) {
      return BlameAbsent(job, busy, Cause::kStall, " stayed in host code and issued nothing more");
    }
    const std::vector<Rank> cycle = graph.Cycle();
    if (cycle.empty()) return Finding{};
    Finding finding = ExplainCycle(job, graph, cycle);
    for (const Rank rank : cycle) {
      if (std::optional<Finding> error = UnrecoveredError(job, rank)) {
        error->chain.push_back(finding.chain[0]);
        return error;
      }
    }
    for (const WaitGraph::Slot slot : graph.SlotsBehindStuckRanks()) {
      std::optional<Finding> error = FindErrorBehindCycle(job, graph, slot);
      if (!error) continue;
      const Position now{error->where.program, SIZE_MAX};
      if (IsFresh(job, error->where.action, now) || HasLeftItsLoop(job, graph, error->culprits[0]))
        return error;
    }
    return finding;
  }
  std::vector<Rank> busy;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (graph.IsWaiting(rank)) return std::nullopt;
    if (job.programs[rank].end.how == End::How::kBusy) busy.push_back(rank);
  }
  const auto is_blocked = [&](Rank rank) { return graph.BlockedIn(rank) != nullptr; };
  const std::vector<Rank>& all = job.groups[0].members;
  if ((history.gave_up || history.stalled) &&
      (busy.empty() || std::any_of(all.begin(), all.end(), is_blocked))) {
    return Finding{
        .cause = Cause::kTransport,
        .chain = {"all ranks issued their calls, the calls agree, and they did not complete"}};
  }
  if (busy.empty()) return std::nullopt;
  return BlameAbsent(job, busy, Cause::kStall, " stayed in host code and issued nothing more");
}

}  // namespace

std::optional<Finding> ExplainWaits(const History& history, const WaitGraph& graph) {
  std::optional<Finding> finding = Explain(history, graph);
  if (finding) finding->outcome = Outcome::kHang;
  return finding;
}

std::vector<std::string> DescribeWaits(const Job& job, const WaitGraph& graph) {
  std::map<WaitGraph::Slot, std::string> awaited;
  std::vector<std::pair<std::string, std::vector<Rank>>> alike;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Devices::Call* call = graph.IsWaiting(rank) ? HeldUpBy(graph, rank) : nullptr;
    if (call == nullptr) continue;
    const WaitGraph::Slot slot{call->channel, call->slot};
    const auto [whom, is_new] = awaited.try_emplace(slot);
    if (is_new && !graph.Missing(slot).empty())
      whom->second = " for " + NameRanks(graph.Missing(slot));
    const std::string text =
        whom->second + " in " + DescribeAction(job, graph.devices().ActionOf(*call));
    auto same = std::find_if(alike.begin(), alike.end(),
                             [&](const auto& line) { return line.first == text; });
    if (same == alike.end() && alike.size() <= kMaxLines) same = alike.insert(same, {text, {}});
    if (same != alike.end()) same->second.push_back(rank);
  }
  std::vector<std::string> lines;
  lines.reserve(alike.size());
  for (const auto& [text, ranks] : alike) {
    lines.push_back(NameRanks(ranks) + (ranks.size() == 1 ? " waits" : " wait") + text);
  }
  if (lines.size() > kMaxLines) lines.back() = "more ranks wait in other calls";
  return lines;
}

std::optional<Hazard> FindSendHazard(const Job& job) {
  const auto sends = [](const Program& program) {
    return std::any_of(program.actions.begin(), program.actions.end(),
                       [](const Action& action) { return action.operation == Operation::kSend; });
  };
  if (job.rendezvous || std::none_of(job.programs.begin(), job.programs.end(), sends))
    return std::nullopt;
  Job strict = job;
  strict.rendezvous = true;
  const Job run = RunModel(strict, {}).history.job;
  const WaitGraph graph(run, true);
  // A cycle that the eager rule does not break either is an artefact of putting threads in order.
  if (!graph.AnyStuck() || WaitGraph(RunModel(job, {}).history.job, false).AnyStuck())
    return std::nullopt;
  for (const Rank rank : graph.Cycle()) {
    const Devices::Call* call = HeldUpBy(graph, rank);
    if (call == nullptr || graph.devices().ActionOf(*call).operation != Operation::kSend) continue;
    return Hazard{.cause = Cause::kDeadlock,
                  .site = run.texts[graph.devices().ActionOf(*call).site],
                  .what = "if a send cannot finish before its receiver starts, then " +
                          absl::StrJoin(DescribeWaits(run, graph), "; ")};
  }
  return std::nullopt;
}

}  // namespace ranktape
