#include "analysis/diagnosis/calls/arrivals.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "analysis/diagnosis/calls/branches.h"
#include "analysis/diagnosis/calls/edits.h"

namespace ranktape {
namespace {

// A call is routine if the rank has made it within so many steps. The first step holds the set-up,
// and so counts only while there is no other.
constexpr uint64_t kRoutineSteps = 2;
// No search goes further back than so many calls.
constexpr size_t kCallsRemembered = 4096;

}  // namespace

bool IsFromSamePlace(const Action& a, const Action& b) {
  return a.act == Act::kCall && b.act == Act::kCall &&
         std::tie(a.site, a.operation, a.outer, a.group) ==
             std::tie(b.site, b.operation, b.outer, b.group);
}

Arrival::Arrival(const Job& job, Position where)
    : job_(job),
      where_(where),
      actions_(job.programs[where.program].actions),
      steps_(actions_.CountsBefore(where.action).steps) {}

std::optional<size_t> Arrival::CallBefore(size_t index) const {
  while (index-- > 0) {
    if (actions_.Peek(index).act == Act::kCall) return index;
  }
  return std::nullopt;
}

template <typename Visit>
bool Arrival::AnyEarlierPair(Visit visit) const {
  const std::optional<size_t> previous = CallBefore(where_.action);
  std::optional<size_t> next = previous;
  for (size_t count = 0; next && count < kCallsRemembered; ++count) {
    const std::optional<size_t> before = CallBefore(*next);
    if (before && IsSameCall(actions_.Peek(*before), actions_.Peek(*previous)) &&
        visit(*before, *next))
      return true;
    next = before;
  }
  return false;
}

bool Arrival::IsRoutine() const {
  const uint64_t reach = std::clamp<uint64_t>(steps_, 2, kRoutineSteps + 1);
  size_t calls = 0;
  for (size_t i = where_.action, steps = 0; i-- > 0 && steps < reach && calls < kCallsRemembered;) {
    const Action& earlier = actions_.Peek(i);
    if (IsFromSamePlace(call(), earlier)) return true;
    steps += earlier.act == Act::kStep ? 1 : 0;
    calls += earlier.act == Act::kCall ? 1 : 0;
  }
  return false;
}

size_t Arrival::CallsSinceLast() const {
  std::optional<size_t> at = CallBefore(where_.action);
  for (size_t count = 1; at && count < kCallsRemembered; ++count, at = CallBefore(*at)) {
    if (IsFromSamePlace(call(), actions_.Peek(*at))) return count;
  }
  return SIZE_MAX;
}

Flags Arrival::Guards() const {
  for (size_t i = where_.action + 1; i-- > 0;) {
    const Action& earlier = actions_.Peek(i);
    if (earlier.Has(kGuardFlags) && IsFromSamePlace(call(), earlier))
      return earlier.flags & kGuardFlags;
  }
  return 0;
}

bool Arrival::IsStillOnItsLine() const {
  for (size_t i = where_.action; i-- > 0;) {
    const Action& earlier = actions_.Peek(i);
    if (earlier.act == Act::kCall) return earlier.site == call().site;
    if (earlier.act == Act::kStep) break;
    if (earlier.act == Act::kAlloc && earlier.site != 0 && earlier.site != call().site) break;
  }
  return false;
}

bool Arrival::HasComeThisWay(const Arrival& peer) const {
  std::set<TextId> shared;
  for (uint64_t step = peer.steps() - std::min(peer.steps(), kRoutineSteps); step <= peer.steps();
       ++step) {
    for (const Action* line : LinesOfStep(job_, peer.where(), step)) shared.insert(line->site);
  }
  // A step counts as the line 0.
  const auto lines_between = [&](size_t before, size_t next) {
    std::set<TextId> lines;
    for (size_t i = before + 1; i < next; ++i) {
      const Action& action = actions_.Peek(i);
      if (action.act == Act::kStep) lines.insert(0);
      if (action.act == Act::kAlloc && shared.contains(action.site)) lines.insert(action.site);
    }
    return lines;
  };
  const std::optional<size_t> previous = CallBefore(where_.action);
  if (!previous) return false;
  const std::set<TextId> lines = lines_between(*previous, where_.action);
  return AnyEarlierPair([&](size_t before, size_t next) {
    return IsFromSamePlace(call(), actions_.Peek(next)) && lines_between(before, next) == lines;
  });
}

bool Arrival::KeepsRoutine() const {
  return AnyEarlierPair(
      [&](size_t, size_t next) { return IsSameCall(actions_.Peek(next), call()); });
}

bool Arrival::BreaksRoutine() const {
  bool has_pair = false;
  const Action* other_size = nullptr;
  const bool keeps_or_varies = AnyEarlierPair([&](size_t, size_t index) {
    const Action& next = actions_.Peek(index);
    has_pair = true;
    if (!IsFromSamePlace(next, call())) return false;
    const Action* earlier = std::exchange(other_size, &next);
    return IsSameCall(next, call()) || (earlier != nullptr && !IsSameCall(next, *earlier));
  });
  return has_pair && !keeps_or_varies;
}

}  // namespace ranktape
