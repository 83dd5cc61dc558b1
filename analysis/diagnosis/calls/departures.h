// Looks across all groups for the rank that first departed from the common program.
//
// A group's own calls often name no culprit. It may have only two members, or the rank that left a
// call out may wait in another group, so that the waits form a cycle. But ranks that run one script
// make the same calls from the same lines, whichever groups they are in, so the whole job is the
// majority. The stages of a pipeline do not, and each is compared with its own earlier steps.
#pragma once

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// For a finding about calls that differ or wait in a cycle. Returns it with a culprit where it had
// none, or with an earlier call of the same culprit, or else as it is.
Finding WithFirstDeparture(const History& history, Finding finding);

}  // namespace ranktape
