// Traces DDP's error "Expected to have finished reduction" back to its cause. DDP raises it in the
// forward pass that follows a step in which some parameters got no gradient.
#pragma once

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// If `finding` is that exception, and its rank passed by a line in its last step that a peer ran,
// makes that line the site.
void TraceUnusedParameters(const Job& job, Finding& finding);

}  // namespace ranktape
