#include "replayer/replay_plan.h"

#include <algorithm>
#include <functional>

#include "base/words.h"

namespace ranktape {
namespace {

const char* Refusal(const Fault& fault, const Job& job) {
  if (fault.kind == FaultKind::kNoNccl)
    return "a tape does not show what its program would do without NCCL; use it with `record`";
  if (fault.KillsHelpers())
    return "a tape does not show where a helper is when a rank gets there; give path=, or use it "
           "with `record`";
  if (fault.to_launcher || fault.attempt > 0)
    return "a replay has no launcher, and so only one attempt; use it with `record`";
  if (fault.before != FileChange::kOpen) return "before= needs a live job; use it with `record`";
  if (fault.kind == FaultKind::kLeak && fault.capacity == 0 && job.capacity == 0)
    return "the tape does not show the device's capacity; give capacity=";
  const auto calls_nccl = [&](const Program& program) {
    const std::vector<size_t> uses = program.actions.Find(AnyOf(Act::kInit));
    return std::ranges::any_of(
        uses, [&](size_t i) { return !job.groups[program.actions.Peek(i).group].is_gloo; });
  };
  if (fault.Is(kCallErrors | KindsOf(FaultKind::kInitOom)) &&
      std::ranges::any_of(job.groups, std::mem_fn(&Group::is_gloo)) &&
      std::ranges::none_of(job.programs, calls_nccl))
    return "it needs NCCL, and the tape's calls are all Gloo's";
  return nullptr;
}

}  // namespace

absl::StatusOr<Plan> FitPlan(Plan plan, const Job& job) {
  for (PlannedFault& planned : plan) {
    Fault& fault = planned.fault;
    if (const char* why = Refusal(fault, job))
      return BadInput("fault \"" + Printable(planned.text) +
                      "\" cannot apply to this replay: " + why);
    if (fault.kind == FaultKind::kLeak && fault.capacity == 0) fault.capacity = job.capacity;
  }
  return plan;
}

}  // namespace ranktape
