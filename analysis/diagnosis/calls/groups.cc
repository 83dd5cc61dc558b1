#include "analysis/diagnosis/calls/groups.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <set>
#include <vector>

#include "tape/job/exception_messages.h"

namespace ranktape {
namespace {

// The ranks that created one name's group with the same members.
struct Makers {
  std::vector<Rank> ranks;
  Position first;
};
using MakersByMembers = std::map<TextId, Makers>;

// A communicator of that name, whose members are not those that any rank asked for.
std::optional<int> FindWrongCommunicator(const Job& job, TextId name,
                                         const MakersByMembers& asked) {
  for (int id = 1; id < std::ssize(job.groups); ++id) {
    const Group& group = job.groups[id];
    // PyTorch's own name for it comes before the mark of its world.
    const std::string wanted = job.texts[name].substr(0, job.texts[name].find('@'));
    if (group.name != wanted && !group.name.starts_with(wanted + "-")) continue;
    const auto is_asked_by_all = [&](const auto& entry) {
      return std::ranges::all_of(group.members, [&](Rank rank) {
        return rank == kNoRank || std::ranges::binary_search(entry.second.ranks, rank);
      });
    };
    if (std::ranges::none_of(asked, is_asked_by_all)) return id;
  }
  return std::nullopt;
}

Finding Blame(const Job& job, TextId name, const MakersByMembers& asked) {
  std::vector<const MakersByMembers::value_type*> sides;
  size_t total = 0;
  for (const auto& side : asked) sides.push_back(&side), total += side.second.ranks.size();
  std::ranges::sort(sides, {}, [](const auto* side) {
    return std::pair(-std::ssize(side->second.ranks), side->second.ranks[0]);
  });
  // The side that created a group which the others left out has the line to look at.
  Finding finding = FindingAt(job, sides[0]->second.first, Cause::kMismatch, Basis::kObserved);
  finding.culprits.clear();
  fact::GroupsDiffer differ{.site = finding.site};
  for (const auto* side : sides) {
    differ.sides.push_back({side->second.ranks, side->first});
    if (side != sides[0] && 2 * sides[0]->second.ranks.size() > total)
      finding.culprits.insert(finding.culprits.end(), side->second.ranks.begin(),
                              side->second.ranks.end());
  }
  finding.chain = {differ};
  if (const std::optional<int> wrong = FindWrongCommunicator(job, name, asked)) {
    finding.outcome = Outcome::kCorruption;
    finding.chain.emplace_back(fact::WrongRanksJoined{*wrong});
  }
  return finding;
}

}  // namespace

std::optional<Finding> FindGroupsThatDiffer(const Job& job) {
  std::map<TextId, TextId> first_members;          // By name.
  std::optional<std::pair<size_t, TextId>> first;  // Its place among a rank's groups, and its name.
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Actions& actions = job.programs[rank].actions;
    if (!actions.Any(AnyOf(Act::kNewGroup))) continue;
    std::set<TextId> own;
    for (const size_t index : actions.Find(AnyOf(Act::kNewGroup))) {
      const Action& made = actions.Peek(index);
      // A script may run another program next, whose names start again.
      if (!own.insert(made.label()).second) break;
      if (first_members.try_emplace(made.label(), made.members()).first->second == made.members())
        continue;
      if (!first || own.size() < first->first) first = {own.size(), made.label()};
      break;
    }
  }
  if (!first) return std::nullopt;
  MakersByMembers asked;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Actions& actions = job.programs[rank].actions;
    for (const size_t index : actions.Find(AnyOf(Act::kNewGroup))) {
      if (actions.Peek(index).label() != first->second) continue;
      const Makers none{{}, {static_cast<size_t>(rank), index}};
      asked.try_emplace(actions.Peek(index).members(), none).first->second.ranks.push_back(rank);
      break;
    }
  }
  return Blame(job, first->second, asked);
}

bool MayFollowFromGroups(const Job& job, const Finding& finding) {
  switch (finding.cause) {
    case Cause::kNcclError:
    case Cause::kTransport:
    case Cause::kDeadlock:
    case Cause::kUnknown:
    case Cause::kEarlyExit:
      break;
    case Cause::kException:
    case Cause::kRankDeath: {
      const End& end = job.programs[finding.where.program].end;
      if (end.code != SIGABRT &&
          !MessageIs(job.texts[end.message], MessageKind::kCommunicationError))
        return false;
      break;
    }
    case Cause::kStall:
      if (finding.StartsWith<fact::RanksIdle>() &&
          finding.StartsWith<fact::RanksIdle>()->state != fact::RanksIdle::State::kBlocked)
        return false;
      break;
    default:
      if (FamilyOf(finding.cause) != CauseFamily::kDifferentCalls || finding.group == 0)
        return false;
  }
  return std::any_of(
      job.programs.begin(), job.programs.begin() + job.ranks, [](const Program& own) {
        const std::vector<size_t> uses = own.actions.Find(
            AnyOf(Act::kCall, Act::kInit, Act::kSplit, Act::kNewGroup, Act::kStoreWait));
        if (uses.empty()) return false;
        const Action& last = own.actions.Peek(uses.back());
        return !last.HasGroup() || last.group != 0 || last.act == Act::kSplit;
      });
}

}  // namespace ranktape
