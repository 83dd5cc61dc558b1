#include "analysis/diagnosis/calls/forks.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "analysis/diagnosis/calls/arrivals.h"
#include "analysis/diagnosis/calls/branches.h"
#include "base/source_file.h"

namespace ranktape {
namespace {

// Where a framework makes all calls from one line, the job's callbacks show whether a rank has left
// the loop. It has not if both ranks have run the same one since their last step.
bool WentOnTogether(const Job& job, const Arrival& rare, const Arrival& routine) {
  if (rare.steps() != routine.steps() || rare.call().site != routine.call().site) return false;
  const auto theirs = LinesOfStep(job, routine.where(), routine.steps());
  return std::ranges::any_of(LinesOfStep(job, rare.where(), rare.steps()), [&](const Action* line) {
    return line->site != rare.call().site && HasLine(theirs, line->site);
  });
}

Fork::Kind JudgeRareCall(const Job& job, const Arrival& rare, const Arrival& routine) {
  const Flags guards = rare.Guards();
  if ((guards & kByRank) != 0 || WentOnTogether(job, rare, routine)) return Fork::kDetour;
  if ((guards & kConditional) != 0 && !routine.IsStillOnItsLine()) return Fork::kDetour;
  if ((guards & kPastLoop) != 0) return Fork::kLeftLoop;
  if ((guards & kInLoop) != 0) return routine.IsStillOnItsLine() ? Fork::kLeftLoop : Fork::kDetour;
  const bool is_barrier =
      rare.call().outer == Operation::kBarrier && routine.call().outer != Operation::kBarrier;
  return is_barrier || IsBelow(job, rare.call(), routine.call()) ? Fork::kLeftLoop : Fork::kUnclear;
}

// A loop's last call leads both back to its first and on to what follows, so two ranks that have
// each come their way before differ in how often they went round. Any other way is a short cut.
Fork JudgeRoutineCalls(const Arrival& a, const Arrival& b) {
  const bool a_knows_way = a.HasComeThisWay(b);
  const bool b_knows_way = b.HasComeThisWay(a);
  if (a_knows_way != b_knows_way) {
    const Arrival& strayed = a_knows_way ? b : a;
    const bool repeats = strayed.CallsSinceLast() == 1 && strayed.IsStillOnItsLine();
    return {Fork::kDetour, a_knows_way != repeats};
  }
  if (!a_knows_way || a.CallsSinceLast() == b.CallsSinceLast()) return {};
  const bool is_a_rarer = a.CallsSinceLast() > b.CallsSinceLast();
  const bool is_inside = ((is_a_rarer ? a : b).Guards() & (kInLoop | kByRank | kConditional)) != 0;
  return {is_inside ? Fork::kDetour : Fork::kLeftLoop, is_a_rarer};
}

}  // namespace

bool IsBelow(const Job& job, const Action& a, const Action& b) {
  const SourcePlace first = ParseSourcePlace(job.texts[a.site]);
  const SourcePlace second = ParseSourcePlace(job.texts[b.site]);
  return first.path == second.path && first.line > second.line;
}

Fork JudgeFork(const Job& job, Position first, Position second) {
  const Arrival a(job, first);
  const Arrival b(job, second);
  if (a.call().site == b.call().site && a.call().operation == b.call().operation &&
      a.call().outer == b.call().outer)
    return {};
  bool is_a_routine = a.IsRoutine();
  bool is_b_routine = b.IsRoutine();
  // A call of every few steps is routine beside one that was never made.
  if (!is_a_routine && !is_b_routine && ((a.Guards() | b.Guards()) & kByRank) == 0 &&
      (a.CallsSinceLast() == SIZE_MAX) != (b.CallsSinceLast() == SIZE_MAX)) {
    is_a_routine = a.CallsSinceLast() != SIZE_MAX;
    is_b_routine = !is_a_routine;
  }
  if (is_a_routine && is_b_routine) return JudgeRoutineCalls(a, b);
  if (is_a_routine != is_b_routine) {
    const Fork::Kind kind = is_b_routine ? JudgeRareCall(job, a, b) : JudgeRareCall(job, b, a);
    return {kind, is_b_routine, kind == Fork::kDetour};
  }
  // Where both lie under conditions, each stands in for the other.
  for (const Flags guard : {kByRank, kConditional, kInLoop}) {
    const bool has_a = (a.Guards() & guard) != 0;
    const bool has_b = (b.Guards() & guard) != 0;
    if (has_a != has_b) return {Fork::kDetour, has_a, guard == kByRank};
    if (has_a && guard != kInLoop) return {};
  }
  // A rank that has run the other's line without making that call has passed it by.
  for (const auto& [maker, passer] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    if (maker->call().site != passer->call().site && maker->steps() <= passer->steps() &&
        HasLine(LinesOfStep(job, passer->where(), maker->steps()), maker->call().site) &&
        !HasLine(LinesOfStep(job, maker->where(), maker->steps()), passer->call().site))
      return {Fork::kDetour, maker == &a};
  }
  return {};
}

}  // namespace ranktape
