// Does for a job's faults what its processes cannot do themselves. session.h lists what they ask.
#pragma once

#include <functional>

#include "recorder/shared/session.h"
#include "recorder/supervisor/collector.h"

namespace ranktape {

// Whether the session's faults make any requests.
bool ExpectsRequests(const Session& session);
// `on_host_killed` is told the fault and the rank, for the sake of other supervisors.
void AnswerRequests(Session& session, Collector& collector,
                    const std::function<void(uint32_t, int)>& on_host_killed);
// Kills what this supervisor has of the host of a rank that met that fault elsewhere.
void KillHostOf(int rank, const Fault& fault, Collector& collector);

}  // namespace ranktape
