#include "analysis/diagnosis/calls/sides.h"

#include <algorithm>
#include <map>

#include "analysis/diagnosis/calls/edits.h"

namespace ranktape {
namespace {

// Equal for calls that agree.
auto Terms(const Action& call, bool any_uneven) {
  const bool is_message = IsPointToPoint(call.operation);
  return std::tuple(
      is_message ? Operation::kSend : call.operation, call.outer == Operation::kBarrier, call.dtype,
      any_uneven ? uint64_t{call.Has(kResized)} : call.count(), is_message ? Member{} : call.peer,
      Info(call.operation).reduces ? call.reduction : Reduction::kSum);
}

}  // namespace

const Side& Partition::Largest() const {
  return *std::max_element(sides.begin(), sides.end(), [](const Side& a, const Side& b) {
    return a.ranks.size() < b.ranks.size();
  });
}

std::vector<Rank> Partition::Minority() const {
  const Side& most = Largest();
  std::vector<Rank> minority;
  for (const Side& side : sides) {
    if (&side != &most) minority.insert(minority.end(), side.ranks.begin(), side.ranks.end());
  }
  return minority.size() < most.ranks.size() ? minority : std::vector<Rank>{};
}

Position ChannelView::Where(size_t member, size_t slot) const {
  const size_t rank = channel_.members[member];
  const std::optional<Devices::Call> call = devices_.CallAt(channel_, member, slot);
  return {rank, call ? call->action : job_.programs[rank].actions.size()};
}

const Action& ChannelView::CallOf(size_t member, size_t slot) const {
  const Position where = Where(member, slot);
  return job_.programs[where.program].actions.Peek(where.action);
}

bool ChannelView::IsRoutine(size_t member, size_t slot) const {
  for (size_t before = slot; before-- > 0;) {
    if (IsSameCall(CallOf(member, before), CallOf(member, slot))) return true;
  }
  return false;
}

bool ChannelView::LeftCleanly(Rank rank) const {
  if (rank == kNoRank) return false;
  const End& end = job_.programs[rank].end;
  return !end.Failed() && (end.IsGone() || devices_.HasLeft(rank, channel_.group));
}

bool ChannelView::AllAreGone() const {
  return std::all_of(channel_.members.begin(), channel_.members.end(), [&](Rank rank) {
    return rank != kNoRank && job_.programs[rank].end.IsGone();
  });
}

Partition ChannelView::PartitionAt(size_t slot, By by, const std::vector<bool>& ignored) const {
  bool any_uneven = false;
  for (size_t member = 0; member < channel_.members.size(); ++member)
    any_uneven = any_uneven || (slot < Length(member) && CallOf(member, slot).Has(kUneven));

  Partition partition{.slot = slot};
  Side absent;
  std::map<std::tuple<decltype(Terms({}, false)), TextId, TextId, uint64_t>, size_t> known;
  for (size_t member = 0; member < channel_.members.size(); ++member) {
    const Rank rank = channel_.members[member];
    if (rank == kNoRank || (!ignored.empty() && ignored[member])) continue;
    Side* side = &absent;
    if (slot < Length(member)) {
      const Action& call = CallOf(member, slot);
      decltype(known)::key_type key{};
      if (call.act == Act::kCall)
        std::get<0>(key) = Terms(call, any_uneven && MayBeUneven(call.operation));
      if (by == By::kOrigin) {
        const uint64_t steps = slot == 0 ? 0
                                         : CountsBefore(job_, Where(member, slot)).steps -
                                               CountsBefore(job_, Where(member, slot - 1)).steps;
        key = {std::get<0>(key), call.site, any_uneven ? 0 : call.shape(), steps};
      }
      const auto [entry, is_new] = known.try_emplace(key, partition.sides.size());
      side = is_new ? &partition.sides.emplace_back(Side{.call = &call})
                    : &partition.sides[entry->second];
    } else if (by == By::kOrigin || (by == By::kTerms && !LeftCleanly(rank))) {
      continue;
    }
    side->members.push_back(member);
    side->ranks.push_back(rank);
  }
  if (!absent.members.empty()) partition.sides.push_back(absent);
  return partition;
}

}  // namespace ranktape
