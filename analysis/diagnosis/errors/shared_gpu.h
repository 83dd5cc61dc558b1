// Explains an NCCL set-up that failed because ranks use the same GPU. That is what happens when a
// script never selects a device, so that every rank gets the first.
#pragma once

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// If `finding` is NCCL's refusal of a set-up, and its rank shares its GPU with others, puts that at
// the head of the chain.
void TraceSharedGpu(const History& history, Finding& finding);

}  // namespace ranktape
