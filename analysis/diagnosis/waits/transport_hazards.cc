#include "analysis/diagnosis/waits/transport_hazards.h"

#include <algorithm>
#include <optional>

#include "model/model.h"

namespace ranktape {
namespace {

constexpr Rule kRulesToTry[] = {Rule::kSends, Rule::kRoots, Rule::kOrder, Rule::kFirstUse,
                                Rule::kDestroy};

// The run of the job under that transport, unless every rank gets to its end.
std::optional<Job> BlockedRun(Job job, const Transport& transport) {
  job.transport = transport;
  Job run = RunModel(job, {}).history.job;
  const bool any_blocked = std::any_of(
      run.programs.begin(), run.programs.begin() + run.ranks, [](const Program& program) {
        return program.actions.SettledBefore(kNever) < program.actions.size();
      });
  return any_blocked ? std::optional(std::move(run)) : std::nullopt;
}

bool Deadlocks(const Job& job, const Transport& transport) {
  const std::optional<Job> run = BlockedRun(job, transport);
  return run && WaitGraph(*run).AnyStuck();
}

// The collectives of one group can only be made in one order, so a cycle needs more than those.
RuleSet RulesThatMatter(const Job& job) {
  const bool sends = std::ranges::any_of(
      job.programs, [](const Program& program) { return program.actions.Any(kSendCalls); });
  const bool uses_nccl = !std::ranges::all_of(job.groups, &Group::is_gloo);
  RuleSet rules = 0;
  for (const Rule rule : kRulesToTry) {
    const bool applies = sends || (rule != Rule::kSends && job.groups.size() > 1);
    if (uses_nccl && applies && !job.transport.Simulated().Always(rule)) rules |= SetOf(rule);
  }
  return rules;
}

std::optional<HazardFinding> FindDeadlockUnder(const Job& job, Rule rule) {
  const std::optional<Job> run = BlockedRun(job, job.transport.With(SetOf(rule)));
  if (!run) return std::nullopt;
  const WaitGraph graph(*run);
  for (const Rank rank : graph.Cycle()) {
    const std::optional<Devices::Call> call = graph.HeldUpBy(rank);
    if (!call) continue;
    const Action& action = graph.devices().ActionOf(*call);
    if ((rule == Rule::kSends && action.operation != Operation::kSend) ||
        (rule == Rule::kRoots && Info(action.operation).peer != Peer::kRoot) ||
        (rule == Rule::kDestroy && action.act != Act::kDestroy))
      continue;
    Transport small = job.transport;
    small.has_small_slots = true;
    return HazardFinding{
        .cause = Cause::kDeadlock,
        .basis = Basis::kGuessed,
        .site = action.site,
        .stack = action.stack,
        .fact = fact::DeadlockUnderRule{rule, ListWaits(*run, graph),
                                        rule == Rule::kSends && Deadlocks(job, small)}};
  }
  return std::nullopt;
}

}  // namespace

std::vector<HazardFinding> FindTransportHazards(const Job& job) {
  const RuleSet rules = RulesThatMatter(job);
  // One run clears most jobs of all the rules. A cycle that needs none of them is an artefact of
  // putting threads in order.
  if (rules == 0 || !BlockedRun(job, job.transport.With(rules)) || Deadlocks(job, job.transport))
    return {};
  std::vector<HazardFinding> hazards;
  for (const Rule rule : kRulesToTry) {
    const auto hazard = (rules & SetOf(rule)) != 0 ? FindDeadlockUnder(job, rule) : std::nullopt;
    if (hazard && std::ranges::count(hazards, hazard->site, &HazardFinding::site) == 0)
      hazards.push_back(*hazard);
  }
  return hazards;
}

}  // namespace ranktape
