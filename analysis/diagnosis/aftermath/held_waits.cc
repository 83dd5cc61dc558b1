#include "analysis/diagnosis/aftermath/held_waits.h"

#include "model/wait_graph.h"

namespace ranktape {

void AdoptRulesThatHeld(History& history) {
  Job& job = history.job;
  if (job.transport.is_simulated) return;
  if (const WaitGraph graph(job); graph.AnyStuck()) {
    for (Rank rank = 0; rank < job.ranks; ++rank) {
      if (!graph.IsStuck(rank)) continue;
      if (graph.IsBlockedFor(rank, Devices::Purpose::kLeave))
        job.transport.waits |= SetOf(Rule::kDestroy);
      if (graph.IsBlockedFor(rank, Devices::Purpose::kConnect))
        job.transport.waits |= SetOf(Rule::kFirstUse);
    }
    return;
  }
  for (const Rule rule : {Rule::kSends, Rule::kRoots, Rule::kOrder}) {
    const Transport stricter = job.transport.With(SetOf(rule));
    if (job.transport[rule] != Applies::kMaybe || !WaitGraph(job, stricter).AnyStuck()) continue;
    job.transport = stricter;
    history.assumed_rule = rule;
    return;
  }
}

}  // namespace ranktape
