#include "analysis/diagnosis/waits/cycles.h"

#include <algorithm>
#include <map>

#include "analysis/diagnosis/calls/edits.h"
#include "analysis/diagnosis/calls/handled_errors.h"
#include "analysis/diagnosis/errors/errors.h"

namespace ranktape {
namespace {

using Purpose = Devices::Purpose;

// A call that was only put off comes back within so many.
constexpr size_t kConvincingMatch = 32;

class CycleCheck {
 public:
  CycleCheck(const History& history, const WaitGraph& graph)
      : history_(history), job_(history.job), graph_(graph), devices_(graph.devices()) {
    for (const Rank rank : graph.Cycle()) {
      const std::optional<Devices::Call> call = graph.HeldUpBy(rank);
      if (!call) continue;
      by_slot_[{call->channel, call->slot}].push_back(rank);
      calls_.emplace(rank, *call);
    }
  }

  Finding Run() const {
    Finding finding = ExplainOrder();
    for (const Rank rank : graph_.Cycle()) {
      if (std::optional<Finding> error = UnrecoveredError(job_, rank)) {
        error->chain.push_back(finding.chain[0]);
        return *error;
      }
    }
    for (const WaitGraph::Slot slot : graph_.SlotsBehindStuckRanks()) {
      if (std::optional<Finding> error = FindErrorBehind(slot)) return *error;
    }
    return finding;
  }

 private:
  Finding AtCallOf(Rank rank, Cause cause, Basis basis, const std::vector<Rank>& culprits) const {
    Finding finding =
        FindingAt(job_, {static_cast<size_t>(rank), calls_.at(rank).action}, cause, basis);
    finding.culprits = culprits;
    return finding;
  }

  // Ranks that wait in one slot agree on the order. Any others differ from them.
  Finding ExplainOrder() const {
    for (const auto& [slot, ranks] : by_slot_) {
      if (std::optional<Finding> finding = ExplainSetUp(slot, ranks)) return *finding;
    }
    for (const auto& [slot, ranks] : by_slot_) {
      if (ranks.size() * 2 <= calls_.size() || ranks.size() == calls_.size()) continue;
      std::vector<Rank> others;
      for (const auto& [rank, call] : calls_) {
        if (!std::binary_search(ranks.begin(), ranks.end(), rank)) others.push_back(rank);
      }
      if (std::optional<Finding> finding = ExplainShift(ranks[0], others)) return *finding;
      Finding finding = AtCallOf(others[0], Cause::kDeadlock, Basis::kObserved, others);
      finding.chain = {fact::CallsInOtherOrder{others, finding.site}};
      return finding;
    }
    const std::vector<Rank>& cycle = graph_.Cycle();
    return {.cause = Cause::kDeadlock,
            .basis = Basis::kObserved,
            .where = {static_cast<size_t>(cycle[0]), SIZE_MAX},
            .chain = {fact::WaitCycle{cycle}}};
  }

  // Where enough is known of what comes next, the calls may not be in another order, but fewer.
  std::optional<Finding> ExplainShift(Rank usual, const std::vector<Rank>& others) const {
    std::map<int, bool> shared;
    const auto both_use = [&](int id) {
      const auto [known, is_new] = shared.try_emplace(id);
      const Group& group = job_.groups[id];
      if (is_new)
        known->second = Index(group.MemberOf(usual)) >= 0 && Index(group.MemberOf(others[0])) >= 0;
      return known->second;
    };
    for (const Rank rank : {usual, others[0]}) {
      const Action& call = devices_.ActionOf(calls_.at(rank));
      if (call.act != Act::kCall || IsPointToPoint(call.operation) || !both_use(call.group))
        return std::nullopt;
    }
    const CallSequence a = SequenceOf(history_, usual, both_use, calls_.at(usual).action);
    const CallSequence b = SequenceOf(history_, others[0], both_use, calls_.at(others[0]).action);
    const Edit edit = FindEdit(a, b, 0);
    const bool is_missing = edit.kind == Edit::kMissing;
    if ((!is_missing && edit.kind != Edit::kExtra) || !edit.holds) return std::nullopt;
    if (!(a.ends && b.ends) && edit.matched < kConvincingMatch) return std::nullopt;
    Finding finding = AtCallOf(others[0], is_missing ? Cause::kMissingCall : Cause::kExtraCall,
                               Basis::kInferred, others);
    finding.site = edit.call->site;
    finding.stack = edit.call->stack;
    if (is_missing) {
      finding.chain = {fact::CallsLeftOut{others, edit.call}};
    } else {
      finding.chain = {fact::CallsAdded{others, edit.call}};
    }
    return finding;
  }

  // Whether the rank is known to come to this set-up later, or known never to. Nothing if neither.
  std::optional<bool> ComesTo(Rank rank, const Action& set_up) const {
    if (history_.futures.empty()) return std::nullopt;
    const Future& future = history_.futures[rank];
    for (const size_t index : future.actions.Find(AnyOf(set_up.act))) {
      if (future.actions.Peek(index).group == set_up.group) return true;
    }
    return future.is_whole ? std::optional(false) : std::nullopt;
  }

  // Gloo's groups are known by their number, so ranks that have made fewer wait under another one.
  std::optional<Finding> ExplainRivalSetUps(const Action& set_up, std::vector<Rank> some,
                                            std::vector<Rank> others) const {
    const auto made = [&](Rank rank) {
      return job_.programs[rank].actions.Find(AnyOf(Act::kInit)).size();
    };
    if (!job_.groups[set_up.group].is_gloo || made(some[0]) == made(others[0])) return std::nullopt;
    if (made(some[0]) > made(others[0])) some.swap(others);
    Finding finding = AtCallOf(some[0], Cause::kMismatch, Basis::kInferred,
                               some.size() <= others.size() ? some : others);
    finding.chain = {fact::FewerGroups{some, others, finding.site}};
    return finding;
  }

  // Some ranks make a group, while those that it needs go on with their calls.
  std::optional<Finding> ExplainSetUp(WaitGraph::Slot slot,
                                      const std::vector<Rank>& waiting) const {
    const Devices::Channel& channel = devices_.channels()[slot.channel];
    const Action& action = devices_.ActionOf(calls_.at(waiting[0]));
    const std::vector<Rank> absent = graph_.Missing(slot);
    if (action.act == Act::kCall || absent.empty() || !calls_.contains(absent[0]) ||
        channel.purpose == Purpose::kLeave)
      return std::nullopt;
    if (devices_.ActionOf(calls_.at(absent[0])).act != Act::kCall)
      return ExplainRivalSetUps(action, waiting, absent);
    const std::optional<bool> comes = ComesTo(absent[0], action);
    const bool moved = action.device != kNoRank;
    // A framework joins a group at its first call, so an init alone may be a matter of order.
    if (comes.value_or(channel.purpose == Purpose::kInit && !moved)) return std::nullopt;

    std::vector<Rank> makers;
    for (const Rank rank : channel.members) {
      if (rank != kNoRank && !std::binary_search(absent.begin(), absent.end(), rank))
        makers.push_back(rank);
    }
    const bool is_one_sided = moved || makers.size() < absent.size() ||
                              (makers.size() == 1 && channel.purpose == Purpose::kInit);
    Finding finding = AtCallOf(
        waiting[0],
        is_one_sided && channel.purpose == Purpose::kInit ? Cause::kExtraCall : Cause::kMismatch,
        Basis::kInferred, is_one_sided ? makers : absent);
    if (is_one_sided) {
      finding.chain = {fact::GroupBegunBySome{makers, &action, moved}};
    } else {
      finding.chain = {fact::GroupSkipped{absent, &action}};
    }
    return finding;
  }

  // Whether the rank waits in a call that none of its last step's was like. A cycle among a loop's
  // own calls is a matter of their order, whatever errors came before.
  bool HasLeftItsLoop(Rank rank) const {
    const std::optional<Devices::Call> call = graph_.HeldUpBy(rank);
    if (!call) return false;
    const Actions& actions = job_.programs[rank].actions;
    const Action& now = actions.Peek(call->action);
    int steps = 0;
    for (size_t i = call->action; i-- > 0 && steps < 2;) {
      const Action& before = actions.Peek(i);
      if (before.act == Act::kStep) ++steps;
      if (before.act == now.act && before.group == now.group && before.operation == now.operation &&
          before.site == now.site)
        return false;
    }
    return true;
  }

  // A rank that fell out of step may go on to wait in another group, and so close a cycle.
  std::optional<Finding> FindErrorBehind(WaitGraph::Slot slot) const {
    const ChannelView view(job_, devices_, slot.channel);
    const Purpose purpose = view.channel().purpose;
    if (purpose == Purpose::kInit || purpose == Purpose::kSplit || purpose == Purpose::kLeave)
      return std::nullopt;
    const Partition partition = view.PartitionAt(slot.index, ChannelView::By::kArrival);
    if (partition.sides.size() < 2) return std::nullopt;
    std::optional<Finding> error = FindHandledError(view, partition, false);
    if (!error) return std::nullopt;
    const bool is_recent = IsRecent(job_, error->where.action, {error->where.program, SIZE_MAX});
    return is_recent || HasLeftItsLoop(error->culprits[0]) ? error : std::nullopt;
  }

  const History& history_;
  const Job& job_;
  const WaitGraph& graph_;
  const Devices& devices_;
  std::map<WaitGraph::Slot, std::vector<Rank>> by_slot_;
  std::map<Rank, Devices::Call> calls_;
};

}  // namespace

Finding ExplainCycle(const History& history, const WaitGraph& graph) {
  return CycleCheck(history, graph).Run();
}

}  // namespace ranktape
