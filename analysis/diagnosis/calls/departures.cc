#include "analysis/diagnosis/calls/departures.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "analysis/diagnosis/calls/arrivals.h"
#include "analysis/diagnosis/calls/differences.h"
#include "analysis/diagnosis/calls/forks.h"
#include "analysis/diagnosis/calls/handled_errors.h"

namespace ranktape {
namespace {

// So many ranks are compared: the suspects first, and then others.
constexpr size_t kMaxRanksCompared = 64;
// A departure that the job has survived for more steps than this was meant.
constexpr uint64_t kStepsSurvived = 2;
// A step is compared with so many that came before it.
constexpr size_t kStepsRemembered = 64;

struct Calls {
  Rank rank;
  const Actions* actions;
  std::vector<size_t> indices;

  const Action& At(size_t nth) const { return actions->Peek(indices[nth]); }
  Position Where(size_t nth) const { return {static_cast<size_t>(rank), indices[nth]}; }
};

// Nothing if calls are left out, or come from several threads, so that they have no one order.
std::optional<std::vector<Calls>> CallsOfRanks(const Job& job, std::vector<Rank> ranks) {
  ranks.resize(std::min(ranks.size(), kMaxRanksCompared / 2));
  for (Rank rank = 0; rank < job.ranks && ranks.size() < kMaxRanksCompared; ++rank) {
    if (std::ranges::count(ranks, rank) == 0) ranks.push_back(rank);
  }
  std::ranges::sort(ranks);
  std::vector<Calls> all;
  for (const Rank rank : ranks) {
    const Actions& actions = job.programs[rank].actions;
    if (actions.Any(AnyOf(Act::kOmittedCalls, Act::kOmittedSteps))) return std::nullopt;
    const Calls& own = all.emplace_back(Calls{rank, &actions, actions.Find(AnyOf(Act::kCall))});
    for (size_t nth = 0; nth < own.indices.size(); ++nth) {
      if (own.At(nth).thread != own.At(0).thread || own.At(nth).site == 0) return std::nullopt;
    }
  }
  return all;
}

// The parties of the ranks' calls number `nth`, largest first.
std::vector<Party> PartiesAt(const std::vector<Calls>& all, size_t nth) {
  std::vector<Party> parties;
  for (const Calls& own : all) {
    if (nth >= own.indices.size()) continue;
    const Action& call = own.At(nth);
    auto party = std::ranges::find_if(parties, [&](const Party& known) {
      return HaveOneOrigin(*known.call, call) && known.call->Shown() == call.Shown() &&
             std::tie(known.call->dtype, known.call->reduction) ==
                 std::tie(call.dtype, call.reduction);
    });
    if (party == parties.end()) party = parties.insert(party, Party{.call = &call});
    party->ranks.push_back(own.rank);
    if (party->places.size() < kPlacesOfParty) party->places.push_back(own.Where(nth));
  }
  std::stable_sort(parties.begin(), parties.end(),
                   [](const Party& a, const Party& b) { return a.ranks.size() > b.ranks.size(); });
  return parties;
}

// Groups may differ from each other by design, but not the members of one.
bool SplitsAGroup(const Job& job, const Party& most, const Party& odd) {
  return std::ranges::any_of(most.ranks, [&](Rank rank) {
    return Index(job.groups[odd.call->group].MemberOf(rank)) >= 0;
  });
}

std::optional<Finding> CompareRanks(const Job& job, const std::vector<Calls>& all) {
  for (size_t nth = 0;; ++nth) {
    const std::vector<Party> parties = PartiesAt(all, nth);
    if (parties.empty()) return std::nullopt;
    if (parties.size() == 1) continue;
    const Party& most = parties[0];
    const Party& odd = parties[1];
    const bool is_one_line = std::ranges::all_of(parties, [&](const Party& party) {
      return party.call->site == most.call->site && party.call->Shown() == most.call->Shown();
    });
    const bool is_message =
        IsPointToPoint(most.call->operation) || IsPointToPoint(odd.call->operation);
    if (is_one_line && (is_message || parties.size() > 2 || !SplitsAGroup(job, most, odd)))
      continue;
    // A root may make its call from a line of its own.
    if (!is_one_line && most.call->group == odd.call->group && Agree(*most.call, *odd.call) &&
        most.call->Has(kByRank) && odd.call->Has(kByRank))
      continue;
    const uint64_t steps_since = CountsBefore(job, {odd.places[0].program, SIZE_MAX}).steps -
                                 CountsBefore(job, odd.places[0]).steps;
    if (is_message || parties.size() > 2 || !SplitsAGroup(job, most, odd) ||
        (steps_since > kStepsSurvived && !is_one_line))
      return std::nullopt;
    const Difference difference(job, most, odd, most.ranks.size() > odd.ranks.size());
    Finding finding = difference.ExplainWithoutEdit();
    if (finding.StartsWith<fact::CallsDiffer>())
      finding.chain = {fact::CallsDiffer{odd.call->group, finding.culprits, finding.site}};
    difference.NameBranch(finding);
    // The calls agree within each group. With no routine to go by, each may be yet to come on the
    // other side, and they are only in another order.
    const bool has_routine =
        Arrival(job, most.places[0]).IsRoutine() || Arrival(job, odd.places[0]).IsRoutine();
    if ((finding.cause == Cause::kMismatch || !has_routine) &&
        most.call->group != odd.call->group && !is_one_line) {
      finding.cause = Cause::kDeadlock;
      finding.chain = {fact::CallsInOtherOrder{finding.culprits, finding.site}};
    }
    return finding;
  }
}

// Where a step's calls stop being those of any earlier step. Both are numbers of the rank's calls.
struct Novelty {
  std::optional<size_t> made;      // Nothing if the step ended there.
  std::optional<size_t> expected;  // Nothing if the likest earlier step ended there.
  size_t at = 0;
};

// `starts` has the number of each step's first call, and then the number of all calls.
std::optional<Novelty> NoveltyOf(const Calls& own, const std::vector<size_t>& starts, size_t step) {
  const auto is_same = [&](size_t a, size_t b) {
    return IsFromSamePlace(own.At(a), own.At(b)) && own.At(a).peer == own.At(b).peer;
  };
  const size_t first = starts[step];
  const size_t end = starts[step + 1];
  const bool is_finished = step + 2 < starts.size();
  std::optional<Novelty> likest;
  for (size_t earlier = step; earlier-- > step - std::min(step, kStepsRemembered);) {
    size_t a = first;
    size_t b = starts[earlier];
    const size_t b_end = starts[earlier + 1];
    // The first step begins with the set-up, and lacks what a loop does after each step.
    if (earlier == 0) {
      const auto is_in_first_step = [&](size_t call) {
        for (b = 0; b < b_end && !is_same(call, b);) ++b;
        return b < b_end;
      };
      while (a < end && !is_in_first_step(a) && step == 1) ++a;
      if (a == end || !is_in_first_step(a)) b = b_end;
    }
    while (a < end && b < b_end && is_same(a, b)) ++a, ++b;
    if (a == end && (b == b_end || !is_finished)) return std::nullopt;
    if (likest && a <= likest->at) continue;
    likest = {a < end ? std::optional(a) : std::nullopt,
              b < b_end ? std::optional(b) : std::nullopt, a};
  }
  return likest;
}

Finding BlameNovelty(const Job& job, const Calls& own, const Novelty& novelty, uint64_t step) {
  bool is_extra = !novelty.expected;
  if (novelty.made && novelty.expected) {
    const Fork fork = JudgeFork(job, own.Where(*novelty.made), own.Where(*novelty.expected));
    is_extra = fork.kind != Fork::kUnclear && fork.is_first == (fork.kind == Fork::kDetour);
  }
  const Action& call = own.At(is_extra ? *novelty.made : *novelty.expected);
  Finding finding = FindingAt(job, own.Where(novelty.made.value_or(novelty.at - 1)),
                              is_extra ? Cause::kExtraCall : Cause::kMissingCall, Basis::kInferred);
  finding.site = call.site;
  finding.stack = call.stack;
  if (is_extra) {
    finding.chain = {fact::CallsAdded{{own.rank}, &call, 1, step}};
  } else {
    finding.chain = {fact::CallsLeftOut{{own.rank}, &call, 1, step}};
  }
  return finding;
}

// The first step in which one rank alone did something new, or alone did not.
std::optional<Finding> CompareSteps(const Job& job, const std::vector<Calls>& all) {
  std::vector<std::vector<size_t>> starts;
  size_t fewest = SIZE_MAX;
  for (const Calls& own : all) {
    std::vector<size_t>& own_starts = starts.emplace_back(1, 0);
    for (const size_t index : own.actions->Find(AnyOf(Act::kStep)))
      own_starts.push_back(std::ranges::lower_bound(own.indices, index) - own.indices.begin());
    own_starts.push_back(own.indices.size());
    fewest = std::min(fewest, own_starts.size() - 2);
  }
  for (size_t step = std::max<size_t>(fewest, kStepsSurvived + 1) - kStepsSurvived;; ++step) {
    std::map<size_t, Novelty> novel;  // By index into `all`.
    std::vector<size_t> usual;
    for (size_t i = 0; i < all.size(); ++i) {
      if (step + 1 >= starts[i].size() || starts[i][step + 1] == 0) continue;
      const std::optional<Novelty> novelty = NoveltyOf(all[i], starts[i], step);
      novelty ? void(novel[i] = *novelty) : usual.push_back(i);
    }
    if (novel.empty() && usual.empty()) return std::nullopt;
    if (novel.size() == 1 && novel.begin()->second.at > 0)
      return BlameNovelty(job, all[novel.begin()->first], novel.begin()->second, step);
    if (usual.size() != 1 || novel.size() < 2) continue;
    // It stayed in the loop, from the place where the others left it.
    const Calls& own = all[usual[0]];
    const auto& [other, theirs] = *novel.begin();
    const size_t first = starts[usual[0]][step] + (theirs.at - starts[other][step]);
    if (first < starts[usual[0]][step + 1]) return BlameNovelty(job, own, {.made = first}, step);
  }
}

}  // namespace

Finding WithFirstDeparture(const History& history, Finding finding) {
  const Job& job = history.job;
  const bool is_cycle =
      finding.StartsWith<fact::WaitCycle>() || finding.StartsWith<fact::CallsInOtherOrder>();
  const bool is_about_calls = FamilyOf(finding.cause) == CauseFamily::kDifferentCalls &&
                              finding.group >= 0 && !finding.StartsWith<fact::ThreadsRaced>() &&
                              !finding.StartsWith<fact::SkippedBatch>();
  if ((!is_cycle && !is_about_calls) || finding.basis == Basis::kGuessed) return finding;
  const bool is_open = finding.culprits.empty() || finding.lacks_majority;
  std::vector<Rank> suspects = finding.culprits;
  if (const auto* cycle = finding.StartsWith<fact::WaitCycle>()) suspects = cycle->ranks;
  if (is_open && finding.group >= 0) suspects = job.groups[finding.group].members;
  std::erase(suspects, kNoRank);
  const std::optional<std::vector<Calls>> all = CallsOfRanks(job, suspects);
  if (!all) return finding;

  std::optional<Finding> first = CompareRanks(job, *all);
  const bool is_of_terms = finding.StartsWith<fact::CallsDiffer>() && finding.site != 0;
  if (!first &&
      (is_cycle || (is_open && !is_of_terms) || finding.StartsWith<fact::LeftLoopEarly>() ||
       finding.StartsWith<fact::CallNeverMatched>())) {
    first = CompareSteps(job, *all);
    if (first) first->lacks_majority = is_open;
  }
  if (!first || first->culprits.empty()) return finding;
  const bool is_earlier = first->culprits == finding.culprits &&
                          (first->where.program != finding.where.program ||
                           first->where.action < finding.where.action || is_cycle ||
                           finding.StartsWith<fact::LeftLoopEarly>());
  const bool is_surer =
      finding.culprits.empty() || (finding.lacks_majority && !first->lacks_majority);
  if (!is_earlier && !is_surer) return finding;
  if (std::optional<Finding> error = FindErrorInStep(job, first->where)) {
    error->chain.push_back(first->chain[0]);
    first = std::move(error);
  }
  first->outcome = finding.outcome;
  first->group = finding.group;
  first->victims = finding.victims;
  if (const auto* sides = finding.Find<fact::MembersDisagree>()) first->chain.emplace_back(*sides);
  return *first;
}

}  // namespace ranktape
