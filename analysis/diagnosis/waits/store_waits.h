// Explains ranks that wait in the framework's key-value store.
//
// The tape does not say who would set a key, so such a wait never proves a hang. But a rank in it
// waits for some other rank, and is a victim of whichever rank waits for nobody.
#pragma once

#include <optional>

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// Whether the rank is blocked in the store.
bool WaitsInStore(const WaitGraph& graph, Rank rank);

// For a job in which no wait is hopeless, and some rank waits in the store. Nothing if a rank that
// could set the key may still be on its way.
std::optional<Finding> ExplainStoreWaits(const History& history, const WaitGraph& graph);

// Adds the ranks that wait in the store to the chain.
void AddStoreWaits(const Job& job, const WaitGraph& graph, Finding& finding);

}  // namespace ranktape
