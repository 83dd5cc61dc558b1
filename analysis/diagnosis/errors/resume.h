// Traces a shape error to the checkpoint that was loaded before it.
#pragma once

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// `finding` is a rank's exception. If state that the rank loaded does not fit its parameter, the
// load becomes the site, and all ranks that loaded it the culprits. Otherwise a file that was
// loaded since the last step is only added to the chain.
void TraceShapeError(const Job& job, Finding& finding);

}  // namespace ranktape
