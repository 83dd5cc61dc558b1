#include "analysis/diagnosis/aftermath/cutting.h"

namespace ranktape {

void CutAt(Program& program, uint64_t time) {
  program.actions.Filter(program.actions.SettledBefore(time), [&](Action& action) {
    if (action.end < time) return true;
    action.end = kNever;
    if (action.failure() != GlooFailure::kNone) action.set_failure(GlooFailure::kNone);
    return action.start < time;
  });
  const bool had_ended = program.end.how != End::How::kRunning && program.end.time < time;
  if (!had_ended) program.end = {.how = End::How::kCut, .time = time};
}

std::vector<Action> FromFirstFailure(const Program& program) {
  const Acts failures = kFailedActs | AnyOf(Act::kAbort);
  std::vector<Action> actions;
  if (!program.actions.Any(failures)) return actions;
  const size_t first = program.actions.Find(failures)[0];
  for (const size_t index :
       program.actions.Find(failures | AnyOf(Act::kInit, Act::kSync, Act::kStep))) {
    if (index >= first) actions.push_back(program.actions[index]);
  }
  return actions;
}

bool ShowsRecovery(const Action& action) {
  const bool waits = action.act == Act::kInit || (action.act == Act::kSync && action.Has(kGloo));
  return action.act == Act::kStep || (waits && !action.Failed() && !action.IsOpen());
}

}  // namespace ranktape
