// Lets the processes of other parts be the visitors of a hold. session.h describes holds.
//
// The part whose process is to be held puts each phase on the noticeboard, and the others imitate
// it in their own sessions. Its supervisor poses as an earlier visitor, so that the process does
// not begin before they have had time to notice. The first visit elsewhere is reported back.
#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "recorder/shared/session.h"
#include "recorder/supervisor/cluster/joining.h"

namespace ranktape {

class HoldRelay {
 public:
  // Does nothing unless a fault waits for one of the job's own processes.
  HoldRelay(Session& session, Seat seat);
  ~HoldRelay();

 private:
  enum class Phase : uint8_t { kFree, kArmed, kHeld };
  struct Notice {
    int part = -1;
    uint32_t serial = 0;  // Of that part's holds.
    Phase phase = Phase::kFree;

    bool operator==(const Notice&) const = default;
  };
  struct Link {
    uint32_t fault = 0;
    Notice own;
    uint64_t armed_since = 0;
    bool was_visited = false;
    Notice imitated;
    uint32_t arrivals = 0;  // When that began, or the visit was reported.
    uint32_t departures = 0;
  };

  void Announce(Link& link, const Notice& on_board);
  void Imitate(Link& link, Notice notice);

  Session& session_;
  const Seat seat_;
  std::vector<Link> links_;
  std::atomic<bool> stops_ = false;
  std::thread thread_;
};

}  // namespace ranktape
