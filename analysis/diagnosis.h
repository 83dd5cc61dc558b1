// Names the first cause of what went wrong in a history.
#pragma once

#include "analysis/history.h"
#include "analysis/verdict.h"

namespace ranktape {

Verdict Diagnose(const History& history);

}  // namespace ranktape
