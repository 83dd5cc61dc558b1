#include "tape/job/job.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

namespace ranktape {

TextId Texts::Add(std::string_view text) {
  if (const auto known = pool_->ids.find(text); known != pool_->ids.end()) return known->second;
  const auto id = static_cast<TextId>(pool_->texts.size());
  pool_->ids.emplace(pool_->texts.emplace_back(text), id);
  return id;
}

Member Group::MemberOf(Rank rank) const {
  if (rank >= 0 && rank < size() && members[rank] == rank) return Member{rank};
  // Most groups are in order, and a search through each would take the square of their size.
  for (int low = 0, high = size(); low < high && rank >= 0;) {
    const int middle = low + (high - low) / 2;
    if (members[middle] == rank) return Member{middle};
    members[middle] < rank ? low = middle + 1 : high = middle;
  }
  const auto found = std::find(members.begin(), members.end(), rank);
  return Member{found == members.end() ? -1 : static_cast<int>(found - members.begin())};
}

void Job::SetRanks(int count) {
  RANKTAPE_CHECK(count >= 0);
  ranks = count;
  programs.assign(count, {.actions = Actions(table)});
  groups = {Group{"world", std::vector<Rank>(count)}};
  std::iota(groups[0].members.begin(), groups[0].members.end(), 0);
}

Rank Job::RankOf(size_t program) const {
  return IsRank(program) ? static_cast<Rank>(program) : programs[program].owner;
}

std::string Job::NameOf(size_t program) const {
  if (IsRank(program)) return "rank " + std::to_string(program);
  const Program& helper = programs[program];
  if (helper.owner == kNoRank) return "the process '" + helper.name + "'";
  if (helper.is_earlier) return "rank " + std::to_string(helper.owner) + " of an earlier run";
  return "rank " + std::to_string(helper.owner) + "'s helper '" + helper.name + "'";
}

uint64_t CountActions(const Job& job) {
  uint64_t count = 0;
  for (const Program& program : job.programs) count += program.actions.size();
  return count;
}

bool SurvivesSkip(const Action& action) {
  switch (action.act) {
    case Act::kInit:
    case Act::kSplit:
    case Act::kNewGroup:
    case Act::kStream:
    case Act::kOmittedSteps:
    case Act::kOmittedCalls:
    case Act::kFree:
    case Act::kClose:
    case Act::kCaptureEnd:
    case Act::kPost:
      return true;
    default:
      return action.act == Act::kAlloc && action.Has(kSegment);
  }
}

bool MayOvertake(const Action& blocked, const Action& next, const Actions& program) {
  if (blocked.thread == next.thread || (next.act == Act::kAwait && next.label() == 0)) return false;
  if (blocked.act == Act::kBatchEnd) return false;
  if (blocked.HasGroup() && next.HasGroup() && blocked.group == next.group) return false;
  if (blocked.HasGroup() && next.act == Act::kBatchBegin) return false;
  if (blocked.act != Act::kCall) return true;
  if (next.act == Act::kFree) return next.Has(kTensor | kPooled);
  if (!next.Is(trait::kKeepsStreamOrder)) return true;
  if (next.stream == blocked.stream || next.Has(kDevice)) return false;
  if (next.stream != 0 && blocked.stream != 0) return true;
  // The default stream and a blocking one are one queue.
  for (const size_t index : program.Find(AnyOf(Act::kStream))) {
    const Action& stream = program.Peek(index);
    if (stream.Has(kBlocking) && stream.stream == next.stream + blocked.stream) return false;
  }
  return true;
}

std::vector<uint32_t> NumberCalls(const Program& program) {
  std::map<std::tuple<int, Operation, Member, uint32_t>, uint32_t> counts;
  std::vector<uint32_t> numbers(program.actions.size());
  for (size_t i = 0; i < numbers.size(); ++i) {
    const Action& call = program.actions.Peek(i);
    if (call.act != Act::kCall) continue;
    if (IsPointToPoint(call.operation)) {
      numbers[i] = counts[{call.group, call.operation, call.peer, call.tag()}]++;
    } else if (!call.IsEmptyCollective()) {
      numbers[i] = counts[{call.group, Operation::kNone, Member{}, 0}]++;
    }
  }
  return numbers;
}

}  // namespace ranktape
