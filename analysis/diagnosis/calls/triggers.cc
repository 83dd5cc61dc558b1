#include "analysis/diagnosis/calls/triggers.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace ranktape {
namespace {

// The exception that the rank was handling when it made the call in which it is held up.
std::optional<size_t> Unwinding(const Job& job, const WaitGraph& graph, Rank rank) {
  const Actions& actions = job.programs[rank].actions;
  if (!actions.Any(AnyOf(Act::kHandling))) return std::nullopt;
  const size_t raised = actions.Find(AnyOf(Act::kHandling)).back();
  const Counts then = actions.CountsBefore(raised);
  const Counts now = actions.CountsBefore(SIZE_MAX);
  const std::optional<Devices::Call> oldest = graph.OldestUnfinished(rank);
  const bool got_no_further = now.calls <= then.calls + 1 ||
                              (oldest && actions.CountsBefore(oldest->action).calls <= then.calls);
  return now.steps == then.steps && got_no_further ? std::optional(raised) : std::nullopt;
}

std::optional<Finding> FindUnwinding(const Job& job, const WaitGraph& graph,
                                     const Finding& symptom) {
  std::optional<Finding> cause;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const std::optional<size_t> raised = Unwinding(job, graph, rank);
    if (raised && cause) cause->culprits.push_back(rank);
    if (raised && !cause)
      cause =
          FindingAt(job, {static_cast<size_t>(rank), *raised}, Cause::kException, Basis::kInferred);
  }
  if (!cause) return std::nullopt;
  const Action& raised = job.programs[cause->where.program].actions.Peek(cause->where.action);
  cause->outcome = symptom.outcome;
  cause->group = symptom.group;
  cause->victims = symptom.victims;
  cause->victims.insert(cause->victims.end(), cause->culprits.begin(), cause->culprits.end());
  cause->chain = {fact::RaisedBeforeCall{cause->culprits, raised.exception(), raised.site}};
  if (const auto* sides = symptom.Find<fact::MembersDisagree>()) cause->chain.emplace_back(*sides);
  return cause;
}

// A program looks at its handler's flag once in a step, so it reacts in that step or the next.
std::optional<fact::SignalHandled> RecentSignal(const Job& job, const Finding& finding) {
  const uint64_t now = CountsBefore(job, finding.where).steps;
  fact::SignalHandled handled;
  std::map<uint64_t, std::vector<Rank>> by_step;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Actions& actions = job.programs[rank].actions;
    std::vector<size_t> signals = actions.Find(AnyOf(Act::kSignal));
    std::erase_if(signals,
                  [&](size_t index) { return actions.CountsBefore(index).steps + 1 < now; });
    if (signals.empty()) {
      handled.others.push_back(rank);
      continue;
    }
    handled.signal = actions.Peek(signals[0]).signal();
    by_step[actions.CountsBefore(signals[0]).steps].push_back(rank);
  }
  for (auto& [step, ranks] : by_step) handled.steps.push_back({std::move(ranks), step});
  // A signal that came when the ranks were already stuck explains nothing.
  const auto acted_on_it = [&](const Program& program) {
    const std::vector<size_t> signals = program.actions.Find(AnyOf(Act::kSignal));
    return !signals.empty() && program.actions.CountsBefore(signals[0]).calls <
                                   program.actions.CountsBefore(SIZE_MAX).calls;
  };
  if (by_step.empty() || by_step.begin()->first > now + 1 ||
      std::ranges::none_of(job.programs, acted_on_it))
    return std::nullopt;
  return handled;
}

}  // namespace

Finding WithTrigger(const Job& job, const WaitGraph& graph, Finding finding) {
  if (FamilyOf(finding.cause) == CauseFamily::kOther) return finding;
  if (std::optional<Finding> cause = FindUnwinding(job, graph, finding)) return *cause;
  const std::optional<fact::SignalHandled> handled = RecentSignal(job, finding);
  if (!handled) return finding;
  if (finding.culprits.empty() && !handled->others.empty()) {
    for (const fact::SignalHandled::InStep& step : handled->steps)
      finding.culprits.insert(finding.culprits.end(), step.ranks.begin(), step.ranks.end());
  }
  finding.chain.insert(finding.chain.begin(), *handled);
  return finding;
}

}  // namespace ranktape
