// A part of a tape may stop before the others, or be missing. Its host was lost, or only its file
// system was slow, and the tape cannot tell which. So nothing after that names a culprit.
#pragma once

#include <string>
#include <vector>

#include "analysis/load/hosts/part_log.h"

namespace ranktape {

// Gaps for a history. `parts_of_ranks` has -1 for a rank that is in none.
std::vector<std::string> DescribeMissingParts(const std::vector<PartLog>& parts,
                                              const std::vector<int>& parts_of_ranks);

// When the first unfinished part stops, or kNever.
uint64_t FirstLoss(const std::vector<PartLog>& parts);

// Ranks that failed after that may have done so for lack of a peer. They are left as they stood,
// unless the failure is surely their own.
void CutWhatFollowsLoss(History& history, uint64_t loss);

// For a tape that lacks a part. A rank that failed after NCCL told it of a lost peer is left as it
// stood, since that peer may be in the part.
void CutRemoteErrors(History& history);

}  // namespace ranktape
