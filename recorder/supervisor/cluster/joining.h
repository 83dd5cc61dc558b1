// Takes a place in a tape that several supervisors write, and never in that of an earlier run.
#pragma once

#include <string>

#include "recorder/supervisor/cluster/noticeboard.h"
#include "recorder/supervisor/supervisor.h"

namespace ranktape {

struct Seat {
  std::string tape;
  Noticeboard board;
  int index = 0;
  uint64_t timeout = 0;  // For a silent host.
};

// Another run's tape is a BadInput, and any other failure a CannotRun.
absl::StatusOr<Seat> TakeSeat(const Recording& recording);

// The name that is tried when this one is taken.
std::string NumberedTape(const std::string& tape, int number);

// Nothing has run. The last to leave removes what they all made.
void LeaveSeat(const Seat& seat);

}  // namespace ranktape
