// Catches a tape whose parts come from different runs, for example because a folder from yesterday
// was copied in with today's.
//
// Where the launcher gives a job a unique name, the parts' headers settle that
// (tape/format/parts.h). Otherwise the evidence is in the communicators, since the ranks of one run
// share them.
#pragma once

#include <vector>
#include "analysis/load/hosts/part_log.h"
#include "base/status.h"

namespace ranktape {

// Fails if no chain of shared communicators connects two parts, and no missing or unfinished part
// can explain that. `is_live` says that the job is running and every part has just given its newest
// records, so that an unfinished part is no explanation.
absl::Status CheckSameRun(const std::vector<PartLog>& parts, const TapeContext& context,
                          bool is_live);

}  // namespace ranktape
