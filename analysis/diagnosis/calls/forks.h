// Says what happened where two ranks are blocked in calls from different places, and nothing is
// known of what either would have done next. That is the usual end of a recorded hang.
//
// Only one of the two calls is to blame. The other is the correct call that follows. Either one
// rank has turned off to a call that the other passed by, or it has left a loop that the other is
// still in. In the first case its own call is the one to look at, and in the second the loop's.
#pragma once

#include <cstdint>

#include "analysis/diagnosis/position.h"

namespace ranktape {

struct Fork {
  enum Kind : uint8_t { kUnclear, kDetour, kLeftLoop };
  Kind kind = kUnclear;
  bool is_first = false;  // Whether it is the first of the two ranks that did so.
  // The rank's call lies under a condition on the rank, or is the only one that is out of routine.
  bool is_its_own_doing = false;
};

// Whether the site of `a` is further down than that of `b` in one file.
bool IsBelow(const Job& job, const Action& a, const Action& b);

// Both positions must be calls.
Fork JudgeFork(const Job& job, Position first, Position second);

}  // namespace ranktape
