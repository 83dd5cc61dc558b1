// Chooses the advice that a verdict shows as its "usual fix". Facts that call for advice of their
// own come first, such as two threads that race. Otherwise the advice is that of the cause.
#pragma once

#include <string>

#include "analysis/diagnosis/finding.h"
#include "analysis/diagnosis/hazards.h"

namespace ranktape {

// A full sentence, or an empty string if there is no advice.
std::string AdviceFor(const History& history, const Finding& finding);
std::string AdviceFor(const HazardFinding& hazard);

}  // namespace ranktape
