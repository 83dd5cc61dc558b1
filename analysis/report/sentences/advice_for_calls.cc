// The advice for ranks whose calls diverged. Much of it depends on which library made the call.

#include <string>
#include <string_view>

#include "analysis/report/sentences/advice.h"

namespace ranktape {
namespace {

// The call that one side made and the other did not.
struct LoneCall {
  const Action* call = nullptr;
  bool was_left_out = false;
  bool ends_loop = false;
};

LoneCall LoneCallOf(const Finding& finding) {
  if (const auto* found = finding.Find<fact::CallsLeftOut>()) return {found->call, true};
  if (const auto* found = finding.Find<fact::CallsAdded>()) return {found->call};
  if (const auto* found = finding.Find<fact::CallsMadeBySome>()) return {found->call};
  if (const auto* found = finding.Find<fact::LeftLoopEarly>()) return {found->call, true, true};
  if (const auto* found = finding.Find<fact::CallNeverMatched>()) return {found->call, false, true};
  return {};
}

bool HasFrame(const Job& job, const Action& call, std::string_view piece) {
  return (job.texts[call.stack] + "\n").find(piece) != std::string::npos;
}

const char* AdviceForLoneCall(const Job& job, const Finding& finding, const LoneCall& lone) {
  const Action& call = *lone.call;
  if (HasFrame(job, call, "\tgenerate\n"))
    return "The ranks made different numbers of calls inside generate(), since they needed "
           "different numbers of tokens. Pass synced_gpus=True, or generate equally many.";
  if (lone.ends_loop)
    return "Give every rank the same number of batches: pad or drop the last ones, use DDP's "
           "join(), or let the ranks agree in a collective on when to stop.";
  if (!lone.was_left_out && HasFrame(job, call, "\t_sync_buffers\n"))
    return "DDP's forward pass broadcasts the model's buffers, so all ranks must run it. To run "
           "the model on one rank alone, call model.module.";
  if (lone.was_left_out && call.operation == Operation::kAllReduce &&
      HasFrame(job, call, "/torch/autograd/")) {
    if (finding.Find<fact::TookOtherBranch>())
      return "Some parameters got no gradient on that branch, so DDP never reduced them. Pass "
             "find_unused_parameters=True, or use every parameter in every step.";
    return "DDP reduces only once every parameter has a gradient. Run backward() on all ranks in "
           "each step, and pass find_unused_parameters=True if a step may leave some unused.";
  }
  if (lone.was_left_out)
    return "Every rank of the group must make this call. Base its condition on a value that all "
           "ranks share, or have the ranks agree on it first.";
  return "Every rank of the group must make this call, or none. Move it out of the branch that "
         "only some ranks take, or make it local there, as sync_dist=False does for a logged "
         "value.";
}

const char* AdviceForUnlikeCalls(const Finding& finding) {
  const auto* disagreement = finding.Find<fact::MembersDisagree>();
  if (disagreement == nullptr || disagreement->sides.size() < 2) return nullptr;
  const Action* a = disagreement->sides[0].call;
  const Action* b = disagreement->sides[1].call;
  if (a == nullptr || b == nullptr) return nullptr;
  const bool are_messages = IsPointToPoint(a->operation) && IsPointToPoint(b->operation);
  if (!are_messages && (a->site != b->site || a->Shown() != b->Shown()))
    return "Make all ranks of the group issue the same collectives in the same order.";
  if (a->dtype != b->dtype) return "Give the tensor the same type on every rank.";
  if (a->count() != b->count())
    return "Give the tensor the same shape on every rank: pad it, or exchange the sizes first.";
  return a->peer != b->peer && !are_messages ? "Name the same root on every rank."
                                             : "Use the same reduction on every rank.";
}

}  // namespace

const char* AdviceForCalls(const Job& job, const Finding& finding) {
  if (finding.StartsWith<fact::SignalHandled>())
    return "Let the handler only set a flag. Reduce that flag over all ranks in each step, and "
           "act on the result.";
  if (finding.StartsWith<fact::RaisedBeforeCall>())
    return "Mend the error, and make no collective call while an exception unwinds, since the "
           "other ranks never come to it.";
  if (finding.StartsWith<fact::SkippedBatch>() || finding.Find<fact::SkippedDifferentBatches>())
    return "Let all ranks agree, in a collective, before any skips a batch.";
  if (FamilyOf(finding.cause) == CauseFamily::kOther) return nullptr;
  if (const LoneCall lone = LoneCallOf(finding); lone.call != nullptr)
    return AdviceForLoneCall(job, finding, lone);
  if (finding.StartsWith<fact::CallMadeEarly>() || finding.StartsWith<fact::CallsInOtherOrder>())
    return "Issue the calls in one order on all ranks.";
  if (finding.StartsWith<fact::LeftGroupEarly>() ||
      finding.StartsWith<fact::ExitedWithCallsPending>())
    return "Let no rank leave while the others still make calls: give all the same work, or let "
           "them agree in a collective on when to stop.";
  return AdviceForUnlikeCalls(finding);
}

}  // namespace ranktape
