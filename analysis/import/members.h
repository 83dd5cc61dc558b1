// Works out how many ranks an imported job has, and who is in each of its groups.
//
// Many files do not say. The default group then holds all ranks up to the highest that is named,
// and any other group holds the ranks that used it. Where a group may have more members than that,
// it gets one unknown member (kNoRank), and the evidence gets a gap.
#pragma once

#include "analysis/import/evidence.h"

namespace ranktape {

// Sets `world` and each group's members, and drops calls whose rank or peer is not a member. Sends
// and receives outside a batch move to a group of their two ranks, as they do in PyTorch.
void SettleMembers(Evidence& evidence);

}  // namespace ranktape
