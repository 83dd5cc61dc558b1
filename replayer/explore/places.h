// Lists the places in a job at which `ranktape explore` puts faults. A long run has millions of
// allocations and calls, but it repeats itself. So equivalent places are grouped, and only one of
// each group is listed.
//
// Two places of a rank are equivalent if they have the same kind of action, the same site and the
// same phase, and agree on whether a call of their step comes before them and whether one comes
// after. Two ranks are equivalent if they have the same groups of places. For example, the
// allocation at train.py:41 is listed once for the first step, once for the last, and once for all
// steps between, however many ranks run that line.
#pragma once

#include <vector>

#include "tape/job/job.h"

namespace ranktape {

// Which optimizer step of the run a place is in. kAfterSteps is whatever follows the last one.
enum class Phase : uint8_t { kMiddle, kLastStep, kFirstStep, kAfterSteps };

struct Place {
  size_t program;
  size_t index;        // Of its action, which is an allocation, a call, an init or an open.
  Counts before;       // The steps and calls that the program has made by then.
  bool follows_call;   // A call comes before it in the same step.
  bool precedes_call;  // A call comes after it in the same step.
  Phase phase;
  uint64_t nth = 0;  // For an init: how many NCCL communicators the program made before.
};

std::vector<Place> ListPlaces(const Job& job);

}  // namespace ranktape
