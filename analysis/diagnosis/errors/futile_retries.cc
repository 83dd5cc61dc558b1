#include "analysis/diagnosis/errors/futile_retries.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "analysis/diagnosis/errors/errors.h"

namespace ranktape {
namespace {

// Fewer are the end of an epoch that happens to have a large batch or two.
constexpr size_t kTries = 3;

// After these, CUDA fails every call until the process ends.
bool IsSticky(const Action& action) {
  const int error = action.result();
  return action.act == Act::kError && !action.Has(kNccl) &&
         (error == 214 || error == 700 || error == 702 || error == 710 ||
          (error >= 714 && error <= 719));
}

// Whether what the first try allocated on the line where it failed is still there at the last.
bool HoldsFirstTry(const Actions& actions, size_t since, size_t first, size_t last) {
  std::map<TextId, bool> is_from_first;  // By the names of live allocations.
  for (size_t i = since; i < last; ++i) {
    const Action& action = actions.Peek(i);
    if (action.act == Act::kFree) is_from_first.erase(action.allocation());
    if (action.act == Act::kAlloc && !action.Failed() && !action.Has(kSegment))
      is_from_first[action.allocation()] = i < first && action.site == actions.Peek(first).site;
  }
  return std::ranges::any_of(is_from_first, [](const auto& live) { return live.second; });
}

// A search for the largest batch fails often too. But it frees each try, asks for other sizes, and
// mostly ends with one that fits.
bool EndsWithOneThatFits(const Actions& actions, size_t last_failure) {
  for (size_t i = last_failure + 1; i < actions.size(); ++i) {
    const Action& action = actions.Peek(i);
    if (action.act == Act::kAlloc && action.site == actions.Peek(last_failure).site) return true;
  }
  return false;
}

bool AreAlike(const Actions& actions, std::span<const size_t> failures) {
  const Action& last = actions.Peek(failures.back());
  return std::ranges::all_of(failures, [&](size_t index) {
    return actions.Peek(index).bytes() == last.bytes() && actions.Peek(index).site == last.site;
  });
}

// Whether the tries are batches of the training loop. Work that has no steps, such as a last
// evaluation, allocates in other places, and so does a fallback that gets it done with less.
bool AreTraining(const Actions& actions, size_t since, const std::vector<size_t>& failures) {
  std::set<std::pair<TextId, TextId>> trained;
  for (const size_t i : actions.Find(AnyOf(Act::kAlloc))) {
    const Action& action = actions.Peek(i);
    if (i < since && !action.Failed()) trained.emplace(action.site, action.stack);
    if (i >= failures.front() && i <= failures.back() && !action.Has(kSegment) &&
        !trained.contains({action.site, action.stack}))
      return false;
  }
  return true;
}

std::optional<Finding> FindIn(const Job& job, Rank rank) {
  const Program& program = job.programs[rank];
  const Actions& actions = program.actions;
  if (!actions.Any(kFailedActs | AnyOf(Act::kError))) return std::nullopt;
  const std::vector<size_t> steps = actions.Find(AnyOf(Act::kStep, Act::kOmittedSteps));
  const size_t since = steps.empty() ? 0 : steps.back();
  const auto blame = [&](size_t error, const Fact& then, Basis basis = Basis::kInferred) {
    Finding finding = BlameError(job, {static_cast<size_t>(rank), error}, true, basis);
    finding.outcome = Outcome::kHang;
    finding.chain.push_back(then);
    return finding;
  };
  std::vector<size_t> failures;
  for (const size_t index : DeviceErrors(program)) {
    if (index < since) continue;
    if (actions.Peek(index).act == Act::kAlloc) failures.push_back(index);
    if (!IsSticky(actions.Peek(index)) || steps.empty()) continue;
    const std::vector<size_t> allocations = actions.Find(AnyOf(Act::kAlloc));
    if (allocations.size() >= kTries && allocations[allocations.size() - kTries] > index)
      return blame(index, fact::DeviceUnusable{});
  }
  if (failures.size() < kTries || EndsWithOneThatFits(actions, failures.back()))
    return std::nullopt;
  if (!steps.empty() && !AreTraining(actions, since, failures)) return std::nullopt;
  const bool has_held = HoldsFirstTry(actions, since, failures.front(), failures.back());
  // Without steps, nothing says that the work in between was in vain.
  if (!has_held && (steps.empty() || !AreAlike(actions, std::span(failures).last(kTries))))
    return std::nullopt;
  // If nothing keeps the next batch from fitting, only the lack of steps says that none would. The
  // last batches of a run may simply be the largest.
  return blame(failures.front(), fact::AllocationsKeptFailing{failures.size() - 1, has_held},
               has_held ? Basis::kInferred : Basis::kGuessed);
}

}  // namespace

std::optional<Finding> FindFutileRetries(const Job& job) {
  std::optional<Finding> first;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const std::optional<Finding> finding = FindIn(job, rank);
    if (finding && !first) {
      first = finding;
    } else if (finding && finding->cause == first->cause) {
      first->culprits.push_back(rank);
      first->are_alike = true;
    }
  }
  return first;
}

}  // namespace ranktape
