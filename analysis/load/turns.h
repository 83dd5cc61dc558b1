// Keeps the order in which programs used a file that they share, for a replay to follow.
#pragma once

#include <map>

#include "tape/job/job.h"

namespace ranktape {

void AssignTurns(Job& job);

// Gives the actions with these indices their turns, and the rest none.
void SetTurns(Actions& actions, const std::map<size_t, uint32_t>& turns);

}  // namespace ranktape
