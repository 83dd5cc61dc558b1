#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "analysis/diagnosis/calls/groups.h"
#include "analysis/diagnosis/hazards.h"
#include "analysis/diagnosis/waits/transport_hazards.h"

namespace ranktape {
namespace {

constexpr size_t kMaxThreadHazards = 8;

// Pairs of unlike collectives on one group, from two threads of which the first has not started
// another since, and the second has not waited for one.
void FindThreadRaces(const Job& job, Rank rank,
                     std::map<std::pair<TextId, TextId>, HazardFinding>& found) {
  const Actions& actions = job.programs[rank].actions;
  if (!actions.Any(kActsOfThreads)) return;
  std::map<int, size_t> latest;                    // By group.
  std::map<std::pair<Act, TextId>, size_t> marks;  // By thread: its latest.
  size_t relayed = 0;  // The latest wait after which the waiter has started a thread.
  for (const size_t index : actions.Find(AnyOf(Act::kCall, Act::kPost, Act::kAwait))) {
    const Action& action = actions.Peek(index);
    if (action.act != Act::kCall) marks[{action.act, action.thread}] = index;
    if (action.act == Act::kPost) relayed = std::max(relayed, marks[{Act::kAwait, action.thread}]);
    if (action.act != Act::kCall || IsPointToPoint(action.operation)) continue;
    const size_t before =
        std::exchange(latest.try_emplace(action.group, index).first->second, index);
    const Action& first = actions.Peek(before);
    if (first.thread == action.thread || job.groups[action.group].size() < 2) continue;
    if (std::max({marks[{Act::kPost, first.thread}], marks[{Act::kAwait, action.thread}],
                  relayed}) > before)
      continue;
    if (Agree(first, action) && first.site == action.site) continue;
    const std::pair<TextId, TextId> sites = std::minmax(first.site, action.site);
    if (found.size() == kMaxThreadHazards || found.contains(sites)) continue;
    const Action& in_side_thread = action.thread != 0 ? action : first;
    found[sites] = {.cause = Cause::kMismatch,
                    .basis = Basis::kInferred,
                    .site = in_side_thread.site,
                    .stack = in_side_thread.stack,
                    .fact = fact::ThreadsMayRace{rank, &first, &action}};
  }
}

}  // namespace

std::vector<HazardFinding> FindCallHazards(const Job& job) {
  std::vector<HazardFinding> hazards = FindTransportHazards(job);
  if (const std::optional<Finding> groups = FindGroupsThatDiffer(job)) {
    hazards.push_back({.cause = Cause::kMismatch,
                       .basis = Basis::kInferred,
                       .site = groups->site,
                       .stack = groups->stack,
                       .fact = fact::WrongRanksMayMeet{*groups->StartsWith<fact::GroupsDiffer>()}});
  }
  std::map<std::pair<TextId, TextId>, HazardFinding> races;
  for (Rank rank = 0; rank < job.ranks; ++rank) FindThreadRaces(job, rank, races);
  for (const auto& [sites, hazard] : races) hazards.push_back(hazard);
  return hazards;
}

}  // namespace ranktape
