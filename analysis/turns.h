// Keeps the order in which programs used a file that they share, for a replay to follow.
#pragma once

#include "tape/job.h"

namespace ranktape {

void AssignTurns(Job& job);

}  // namespace ranktape
