// Lets a reader on another host release a writer that `read-during-write` has paused, and likewise
// for `write-during-read`. session.h describes how such a hold works within one host.
//
// The supervisor whose process is to be paused posts each phase of the hold to the mailbox. The
// other supervisors mirror that phase in their own sessions, so their processes behave as if the
// paused process were local. When one of those opens the file, its supervisor reports that back.
//
// The other hosts need time to notice a new hold. The first supervisor therefore lists itself as a
// contender for a moment, which keeps its own process from starting to use the file.
#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "recorder/shared/session.h"
#include "recorder/supervisor/cluster/membership.h"
#include "recorder/supervisor/cluster/messages.h"

namespace ranktape {

class HoldRelay {
 public:
  // Starts the relay's thread. No thread is needed in a replay, or if every hold runs a command of
  // its own in place of waiting for one of the job's processes.
  HoldRelay(Session& session, Membership membership);
  ~HoldRelay();

 private:
  // What the relay remembers about one fault.
  struct Link {
    uint32_t fault = 0;
    HoldMessage own;  // The phase of this part's own process.
    uint64_t armed_since = 0;
    bool saw_contender = false;  // Another part has reported a contender for that phase.
    HoldMessage mirrored;        // The other part's phase that this session currently shows.
    // The hold's counts when mirroring began or a contender was last reported.
    uint32_t arrivals = 0;
    uint32_t departures = 0;
  };

  void Announce(Link& link, const HoldMessage& posted);
  void Mirror(Link& link, HoldMessage message);

  Session& session_;
  const Membership membership_;
  std::vector<Link> links_;
  std::atomic<bool> stops_ = false;
  std::thread thread_;
};

}  // namespace ranktape
