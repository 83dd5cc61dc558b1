// Numbers the uses of shared files in the order in which they happened, so that a replay can keep
// that order.
//
// The number is the action's `turn`. If rank 0 wrote a file (turn 1) before rank 1 opened it (turn
// 2), a replay holds rank 1's open back until the write is done, however fast either rank runs.
#pragma once

#include <map>
#include "tape/job/job.h"

namespace ranktape {

// Gives a turn to each action on a path that several programs use and at least one changes. The
// actions must have times.
void AssignTurns(Job& job);

// `turns` maps the index of an action to its turn. All other actions lose theirs.
void SetTurns(Actions& actions, const std::map<size_t, uint32_t>& turns);

}  // namespace ranktape
