// Gathers the candidates for the first cause, and picks the earliest.
#pragma once

#include <optional>

#include "analysis/diagnosis/files/ordering.h"
#include "model/wait_graph.h"

namespace ranktape {

// Nothing if the history shows no failure.
std::optional<Finding> FindFirstCause(const History& history, const WaitGraph& graph,
                                      const FileUses& files, Ordering& ordering);

}  // namespace ranktape
