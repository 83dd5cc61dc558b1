#include "replayer/explore/places.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>

#include "absl/container/flat_hash_map.h"

namespace ranktape {
namespace {

using Key = std::array<uint64_t, 8>;

bool IsPlace(const Action& action) {
  if (action.Failed()) return false;
  return action.CountsAsCall() || action.act == Act::kInit || action.act == Act::kOpen ||
         (action.act == Act::kAlloc && !action.Has(kSegment));
}

// A file that is written and at once removed only tests its folder, and has a new name in each run.
bool IsProbe(const Actions& actions, size_t index) {
  const Action& open = actions.Peek(index);
  if (open.act != Act::kOpen || open.mode == OpenMode::kRead) return false;
  while (++index < actions.size() && actions.Peek(index).UsesOpenFile()) {
  }
  return index < actions.size() && actions.Peek(index).act == Act::kRemove &&
         actions.Peek(index).path() == open.path();
}

Phase PhaseOf(uint64_t step, uint64_t first, uint64_t steps) {
  if (step == first) return Phase::kFirstStep;
  return step == steps ? Phase::kAfterSteps : step + 1 == steps ? Phase::kLastStep : Phase::kMiddle;
}

// Names and sizes often change from step to step, so they count only where there is no site.
Key KeyOf(const Job& job, const Action& action, const Place& place, Member member) {
  Key key = {
      static_cast<uint64_t>(action.act), action.site, static_cast<uint64_t>(place.phase),
      static_cast<uint64_t>(place.follows_call) * 2 + static_cast<uint64_t>(place.precedes_call)};
  if (action.act == Act::kOpen) key[4] = static_cast<uint64_t>(action.mode);
  if (action.site == 0) key[5] = action.act == Act::kAlloc ? std::bit_width(action.bytes()) : 0;
  if (action.HasGroup()) key[6] = job.groups[action.group].size();
  if (action.act != Act::kCall) return key;
  key[4] = static_cast<uint64_t>(action.Shown());
  const Peer peer = Info(action.operation).peer;
  key[7] = static_cast<uint64_t>(
      peer == Peer::kRoot ? action.peer == member : peer == Peer::kOther && action.peer > member);
  return key;
}

std::map<Key, Place> PlacesOf(const Job& job, size_t p) {
  const Actions& actions = job.programs[p].actions;
  const uint64_t steps = actions.CountsBefore(SIZE_MAX).steps;
  absl::flat_hash_map<Key, Place> places;
  absl::flat_hash_map<int, Member> members;
  Place place{.program = p};
  uint64_t first = 0;
  size_t last_call = 0;  // Of the present step.
  for (size_t i = 0; i < actions.size(); ++i) {
    if (i == 0 || actions.Peek(i - 1).act == Act::kStep) {
      place.follows_call = false;
      for (size_t j = i; j < actions.size() && actions.Peek(j).act != Act::kStep; ++j)
        last_call = actions.Peek(j).CountsAsCall() ? j : last_call;
    }
    const Action& action = actions.Peek(i);
    if (IsPlace(action) && !IsProbe(actions, i)) {
      place.index = i;
      place.precedes_call = i < last_call;
      place.phase = PhaseOf(place.before.steps, first, steps);
      if (action.act == Act::kCall && !members.contains(action.group))
        members[action.group] = job.groups[action.group].MemberOf(job.RankOf(p));
      const Member member = action.act == Act::kCall ? members[action.group] : Member{};
      Place& kept = places.try_emplace(KeyOf(job, action, place, member), place).first->second;
      // Frameworks take some steps to settle, so the middle of the run is the most typical.
      if (kept.before.steps < place.before.steps && place.before.steps <= (first + steps) / 2)
        kept = place;
    }
    if (action.act == Act::kInit && !job.groups[action.group].is_gloo) ++place.nth;
    if (action.act == Act::kOmittedSteps) first = place.before.steps += action.omitted();
    if (action.act == Act::kOmittedCalls) place.before.calls += action.omitted();
    place.before.steps += action.act == Act::kStep ? 1 : 0;
    place.before.calls += action.CountsAsCall() ? 1 : 0;
    place.follows_call = place.follows_call || action.CountsAsCall();
  }
  return {places.begin(), places.end()};
}

}  // namespace

std::vector<Place> ListPlaces(const Job& job) {
  std::vector<Place> list;
  std::set<std::pair<bool, std::vector<Key>>> classes;
  for (size_t n = 0; n < job.programs.size(); ++n) {
    // Rank 0 comes last among the ranks, since it is the least typical.
    const size_t p = job.IsRank(n) ? (n + 1) % job.ranks : n;
    if (job.programs[p].is_earlier) continue;
    const std::map<Key, Place> places = PlacesOf(job, p);
    std::vector<Key> keys;
    keys.reserve(places.size());
    for (const auto& [key, place] : places) keys.push_back(key);
    if (!classes.emplace(job.IsRank(p), std::move(keys)).second) continue;
    const size_t known = list.size();
    for (const auto& [key, place] : places) list.push_back(place);
    std::ranges::sort(list.begin() + known, list.end(), {}, &Place::index);
  }
  std::ranges::stable_sort(list, {}, &Place::phase);
  return list;
}

}  // namespace ranktape
