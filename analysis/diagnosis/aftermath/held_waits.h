// Learns from a job that stood still which of the rules that only maybe hold did hold for it.
//
// For example, two ranks on real GPUs each send 4 MiB before they receive, and time out. By the
// rules that always hold, those sends could have finished. But the job did stand still, and only
// sends that wait explain that. The rule is then added to the job's transport, so that the
// diagnosis finds the deadlock and a replay repeats it.
#pragma once

#include "tape/job/history.h"

namespace ranktape {

// Call it only for a job that was seen to stand still. It sets `assumed_rule` unless threads were
// seen to block in the very call that the rule is about.
void AdoptRulesThatHeld(History& history);

}  // namespace ranktape
