// Names the first cause of what went wrong in a history.
#pragma once

#include "analysis/diagnosis/verdict.h"
#include "tape/job/history.h"

namespace ranktape {

Verdict Diagnose(const History& history);

}  // namespace ranktape
