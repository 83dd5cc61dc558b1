// Settles how many ranks an imported job has, and who is in each group.
#pragma once

#include "analysis/import/evidence.h"

namespace ranktape {

// Sets `world`. Afterwards each group has its members, and each call is a member's, to a member.
void SettleMembers(Evidence& evidence);

}  // namespace ranktape
