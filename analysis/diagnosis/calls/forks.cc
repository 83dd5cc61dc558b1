#include "analysis/diagnosis/calls/forks.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/diagnosis/calls/branches.h"
#include "base/source_file.h"

namespace ranktape {
namespace {

// A call is routine if the rank has made it within so many steps. The first step holds the set-up,
// and so counts only while there is no other.
constexpr uint64_t kRoutineSteps = 2;
// In a stretch with no steps, it is routine if it is among so many calls.
constexpr size_t kRoutineCalls = 4096;

// Sizes may change from step to step, so they do not count.
bool IsFromSamePlace(const Action& a, const Action& b) {
  return b.act == Act::kCall && std::tie(a.site, a.operation, a.outer, a.group) ==
                                    std::tie(b.site, b.operation, b.outer, b.group);
}

// A rank at its call.
class Arrival {
 public:
  Arrival(const Job& job, Position where)
      : where_(where),
        actions_(job.programs[where.program].actions),
        steps_(actions_.CountsBefore(where.action).steps) {}

  Position where() const { return where_; }
  uint64_t steps() const { return steps_; }
  const Action& call() const { return actions_.Peek(where_.action); }

  bool IsRoutine() const {
    const uint64_t reach = std::clamp<uint64_t>(steps_, 2, kRoutineSteps + 1);
    size_t calls = 0;
    for (size_t i = where_.action, steps = 0; i-- > 0 && steps < reach && calls < kRoutineCalls;) {
      const Action& earlier = actions_.Peek(i);
      if (IsFromSamePlace(call(), earlier)) return true;
      steps += earlier.act == Act::kStep ? 1 : 0;
      calls += earlier.act == Act::kCall ? 1 : 0;
    }
    return false;
  }

  // Only a rank's first call from a place has them.
  Flags Guards() const {
    for (size_t i = where_.action + 1; i-- > 0;) {
      const Action& earlier = actions_.Peek(i);
      if (earlier.Has(kGuardFlags) && IsFromSamePlace(call(), earlier))
        return earlier.flags & kGuardFlags;
    }
    return 0;
  }

  // Whether its call before this one came from the same line, with no other line or step between.
  // The line then has a loop of its own, as generate() has.
  bool IsStillOnItsLine() const {
    for (size_t i = where_.action; i-- > 0;) {
      const Action& earlier = actions_.Peek(i);
      if (earlier.act == Act::kCall) return earlier.site == call().site;
      if (earlier.act == Act::kStep) break;
      if (earlier.act == Act::kAlloc && earlier.site != 0 && earlier.site != call().site) break;
    }
    return false;
  }

 private:
  Position where_;
  const Actions& actions_;
  uint64_t steps_;
};

// Whether `a` is further down than `b` in one file.
bool IsBelow(const Job& job, const Action& a, const Action& b) {
  const SourcePlace first = ParseSourcePlace(job.texts[a.site]);
  const SourcePlace second = ParseSourcePlace(job.texts[b.site]);
  return first.path == second.path && first.line > second.line;
}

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
  if ((guards & kPastLoop) != 0) return Fork::kLeftLoop;
  if ((guards & kInLoop) != 0) return routine.IsStillOnItsLine() ? Fork::kLeftLoop : Fork::kDetour;
  const bool is_barrier =
      rare.call().outer == Operation::kBarrier && routine.call().outer != Operation::kBarrier;
  return is_barrier || IsBelow(job, rare.call(), routine.call()) ? Fork::kLeftLoop : Fork::kUnclear;
}

}  // namespace

Fork JudgeFork(const Job& job, Position first, Position second) {
  const Arrival a(job, first);
  const Arrival b(job, second);
  if (a.call().site == b.call().site && a.call().operation == b.call().operation &&
      a.call().outer == b.call().outer)
    return {};
  const bool is_a_routine = a.IsRoutine();
  const bool is_b_routine = b.IsRoutine();
  if (is_a_routine && is_b_routine) return {};
  if (is_a_routine != is_b_routine) {
    const Fork::Kind kind = is_b_routine ? JudgeRareCall(job, a, b) : JudgeRareCall(job, b, a);
    return {kind, is_b_routine, kind == Fork::kDetour};
  }
  // Where both lie under conditions on the rank, each stands in for the other.
  for (const Flags guard : {kByRank, kInLoop}) {
    const bool has_a = (a.Guards() & guard) != 0;
    const bool has_b = (b.Guards() & guard) != 0;
    if (has_a != has_b) return {Fork::kDetour, has_a, guard == kByRank};
    if (has_a && guard == kByRank) return {};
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
