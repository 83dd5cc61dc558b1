// Checks that all ranks created the same process groups in the same order.
//
// PyTorch numbers its groups as they are created, and a group's members look for each other in the
// store under that number. So every rank must create every group, even one that it is not in. If
// ranks 0-1 create only the group of 0-1, and ranks 2-3 only that of 2-3, both are "group 1", and
// who meets whom is a race.
#pragma once

#include <optional>

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// The first name under which ranks created different groups, as a `mismatch`. Its outcome is
// `corruption` if a communicator then joined the wrong ranks. Otherwise the finding alone does not
// show that anything failed.
std::optional<Finding> FindGroupsThatDiffer(const Job& job);

// Whether such groups could have led to this finding: the ranks wait, or fail in a call, and one of
// them was last busy with a group that is not the world.
bool MayFollowFromGroups(const Job& job, const Finding& finding);

}  // namespace ranktape
