// Explains a hang from the wait graph (model/wait_graph.h), which says who waits for whom where the
// history stops. first_cause.cc comes here when no rank failed and no calls that differ explain the
// hang. This file also lists the waits themselves, which a verdict shows after the cause.
#pragma once

#include <optional>
#include <vector>

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// Finds a deadlock, an idle rank, a rank that exited with calls pending, or calls that the
// transport did not deliver. Returns nothing if the job has finished or may still be moving.
std::optional<Finding> ExplainWaits(const History& history, const WaitGraph& graph);

// The ranks that stuck ranks wait for, and whose programs end as `how` says. They are sorted.
std::vector<Rank> AwaitedRanks(const Job& job, const WaitGraph& graph, End::How how);

// The ranks that are blocked on a call of their own, each with the ranks that it waits for.
struct WaitList {
  struct Wait {
    Rank rank = 0;
    Action call;
    size_t awaited = 0;  // An index into `WaitList::awaited`.
  };
  std::vector<Wait> by_rank;  // In the order of ranks.
  // For each call that ranks wait in, the members that have not reached it. Thousands of ranks may
  // wait in one call, so they share the list.
  std::vector<std::vector<Rank>> awaited;
};
WaitList ListWaits(const Job& job, const WaitGraph& graph);

}  // namespace ranktape
