// Traces a shape error back to the checkpoint that a rank loaded before it. PyTorch's optimizers
// load state without checking its shape, so a checkpoint of another network fails only at the next
// step, far from the line that loaded it.
#pragma once

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// `finding` is a rank's exception. It stays as it is unless the message is empty or about shapes.
//
// If the rank loaded state that does not fit its parameter, the load becomes the site, and all
// ranks that loaded such state there become the culprits. Otherwise, a file that the rank read
// since its last step is only added to the chain.
void TraceShapeError(const Job& job, Finding& finding);

}  // namespace ranktape
