// Answers what a rank's own past says about the call that it has arrived at: whether the call is
// routine, and whether the rank has come this way before. forks.h and differences.h use that where
// they have no majority or no future to go by.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "analysis/diagnosis/position.h"

namespace ranktape {

// Whether two actions are calls of one kind, on one group and from one line. Sizes may change from
// step to step, so they do not count.
bool IsFromSamePlace(const Action& a, const Action& b);

class Arrival {
 public:
  // `where` must be a call.
  Arrival(const Job& job, Position where);

  Position where() const { return where_; }
  uint64_t steps() const { return steps_; }
  const Action& call() const { return actions_.Peek(where_.action); }

  // Whether the rank has made this call within its last steps.
  bool IsRoutine() const;
  // How many calls ago it last made this one, or SIZE_MAX.
  size_t CallsSinceLast() const;
  // The call's kGuardFlags, which only the first call from a place carries.
  Flags Guards() const;
  // Whether its call before this one came from the same line, with no other line or step between.
  // The line then has a loop of its own, as generate() has.
  bool IsStillOnItsLine() const;
  // Whether it has gone from its previous call to this one before, and by the same lines. Lines
  // that `peer` has not run lately do not count.
  bool HasComeThisWay(const Arrival& peer) const;
  // Whether the rank has made its previous call before, and never this very call next. False too if
  // this line's sizes have varied, since one that was seen before is then chance.
  bool BreaksRoutine() const;
  // Whether it has made this very call after its previous one before.
  bool KeepsRoutine() const;

 private:
  std::optional<size_t> CallBefore(size_t index) const;
  // Calls `visit(before, next)` for each earlier pair of calls that begins as the latest pair does,
  // newest first, until it returns true. Returns whether it did.
  template <typename Visit>
  bool AnyEarlierPair(Visit visit) const;

  const Job& job_;
  Position where_;
  const Actions& actions_;
  uint64_t steps_;
};

}  // namespace ranktape
