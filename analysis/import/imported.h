// The evidence of other tools as a history.
#pragma once

#include "analysis/import/evidence.h"
#include "tape/job/history.h"

namespace ranktape {

History HistoryFrom(Evidence evidence);

}  // namespace ranktape
