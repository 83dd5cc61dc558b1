// The work of the elected leader among the supervisors of a multi-host job (see member.h).
//
// The leader reads every part's heartbeat, and runs one Watchdog on their combined progress. When
// the watchdog needs a snapshot, the leader collects each part's newest records through the
// mailbox. It also warns of hosts that have gone silent, and announces when every part has
// finished.
#pragma once

#include "recorder/supervisor/cluster/member.h"

namespace ranktape {

// The body of a thread that every supervisor runs. It idles until `member` is elected, leads until
// that term ends, and returns once `member` stops.
void LeadWhenChosen(ClusterMember& member);

}  // namespace ranktape
