// The places in a job at which a fault can be put: one for each class of equivalent ones.
//
// Ranks are equivalent if they do the same kinds of thing at the same sites. A rank's positions are
// if they have the same kind, site and phase, and so many calls of their step behind and ahead.
#pragma once

#include <vector>

#include "tape/job/job.h"

namespace ranktape {

enum class Phase : uint8_t { kMiddle, kLastStep, kFirstStep, kAfterSteps };

struct Place {
  size_t program;
  size_t index;  // Of an allocation, a call, an init or an open.
  Counts before;
  bool follows_call;  // In its own step.
  bool precedes_call;
  Phase phase;
  uint64_t nth = 0;  // Of an init among its program's.
};

std::vector<Place> ListPlaces(const Job& job);

}  // namespace ranktape
