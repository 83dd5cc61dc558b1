#include "replayer/nccl_twin.h"

#include <algorithm>
#include <functional>

namespace ranktape {
namespace {

// Gloo's messages are all under way at once, which NCCL's are only within a batch.
Actions BatchMessages(const Job& job, const Actions& actions) {
  Actions out = actions.Empty();
  std::vector<Action> messages;
  const auto launch = [&] {
    if (messages.size() > 1) out.push_back({.act = Act::kBatchBegin, .thread = messages[0].thread});
    for (const Action& message : messages) out.push_back(message);
    if (messages.size() > 1) out.push_back({.act = Act::kBatchEnd, .thread = messages[0].thread});
    messages.clear();
  };
  bool in_batch = false;
  for (Action action : actions) {
    if (action.act == Act::kCall) action.set_tag(0);
    if (action.act == Act::kBatchBegin || action.act == Act::kBatchEnd)
      in_batch = action.act == Act::kBatchBegin;
    if (!in_batch && action.act == Act::kCall && IsPointToPoint(action.operation) &&
        job.groups[action.group].is_gloo) {
      if (!messages.empty() && messages[0].thread != action.thread) launch();
      messages.push_back(action);
      continue;
    }
    if (!action.Has(kTensor) && action.act != Act::kSeen) launch();
    out.push_back(action);
  }
  launch();
  return out;
}

}  // namespace

bool UsesGloo(const Job& job) {
  return std::any_of(job.groups.begin(), job.groups.end(), std::mem_fn(&Group::is_gloo));
}

Job NcclTwin(Job job) {
  bool sends_on_device = false;
  for (Program& program : job.programs) {
    program.actions = BatchMessages(job, program.actions);
    for (const Action& action : program.actions) {
      if (action.operation == Operation::kSend && !job.groups[action.group].is_gloo)
        sends_on_device = true;
    }
  }
  // No call of Gloo's finishes alone.
  job.transport.waits |= sends_on_device ? SetOf(Rule::kRoots) : SetOf(Rule::kRoots, Rule::kSends);
  for (Group& group : job.groups) group.is_gloo = false;
  return job;
}

}  // namespace ranktape
