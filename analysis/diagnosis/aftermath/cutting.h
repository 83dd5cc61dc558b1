// The tools that the rules of this folder share: taking a program back to an earlier moment, and
// telling whether a rank recovered from a failed wait. aftermath.h says what the rules are for.
#pragma once

#include <cstdint>
#include <vector>
#include "tape/job/job.h"

namespace ranktape {

// Leaves the program as it stood at `time`. Later actions are removed, and one that was under way
// has never returned. If the program had not ended by then, its end becomes `cut`.
void CutAt(Program& program, uint64_t time);

// The program's aborts and failed actions in order, and after the first of them also its inits,
// waits and steps, since those may show a recovery. Empty if nothing failed.
std::vector<Action> FromFirstFailure(const Program& program);

// Whether the action shows that its rank recovered from an earlier failure in Gloo: it is a step,
// or an init or a wait for Gloo that succeeded.
bool ShowsRecovery(const Action& action);

}  // namespace ranktape
