// Keeps a rank from being blamed for an error that only says that its peer is gone.
//
// Gloo fails a wait when the peer's connection closes, and NCCL returns ncclRemoteError. The rank
// that gets the error is a victim, so these rules take it back to the moment when it still waited.
// The peer may not be on the tape at all: a host's part may be missing, or stop before the others.
// The tape cannot tell a lost host from a slow file system, so such a part names no culprit.
#pragma once

#include <cstdint>
#include "tape/job/history.h"

namespace ranktape {

// For a tape with a part that stops early, at the time `loss`. Cuts each rank that failed after
// that, unless the failure is surely its own, such as an OOM in its last step.
void CutWhatFollowsLoss(History& history, uint64_t loss);

// Cuts each rank that Gloo told of a lost peer and that did not recover, if some other rank is seen
// to leave. If the tape lacks a part, the peer may be in it, so none needs to be seen, and ranks
// that got ncclRemoteError in their last step are cut too.
void CutRanksThatLostAPeer(History& history, bool lacks_part);

// If the wait for a send or a receive failed and the rank went on, no peer is expected to match
// that message any more. It is replaced by a count of one omitted call.
void DropAbandonedMessages(Job& job);

}  // namespace ranktape
