// Serves the requests that a job's processes send to their supervisor while faults are injected.
//
// Some faults need what a hook cannot do inside its own process: turning a stack into a source line
// to match a fault's site, or finding and killing other processes. The hook then posts a Request in
// the session (session.h) and waits for the answer.
#pragma once

#include <functional>

#include "recorder/shared/session.h"
#include "recorder/supervisor/collector.h"
#include "recorder/supervisor/supervisor.h"

namespace ranktape {

// Whether the session's faults or its watched folder can lead to a request.
bool ExpectsRequests(const Session& session);
// Answers all waiting requests. For a `kill-host` fault it first calls `on_host_killed` with the
// fault's index and the rank, so that the caller can tell the other supervisors.
void AnswerRequests(Session& session, Collector& collector,
                    const std::function<void(uint32_t, int)>& on_host_killed,
                    const std::function<void(const FileStop&)>& on_file_stop);
// Carries out a `kill-host` fault that fired at `rank` under another supervisor: kills those of
// this supervisor's processes that share that rank's host.
void KillHostOf(int rank, const Fault& fault, Collector& collector);

}  // namespace ranktape
