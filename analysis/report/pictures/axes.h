// Places a run's actions on the horizontal axis of a picture. There are two axes to choose from.
//
// The time axis shows recorded times, which some inputs lack, such as text tapes.
//
// The call axis exists for every input. It is a row of equal cells, measured in ticks. Cell n holds
// a rank's call number n, preceded by all else that the rank did since its previous call. Ranks
// that make the same calls therefore line up, however their timing differed. A helper process makes
// no calls, so each of its actions goes into the cell that a rank had reached at that time.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "tape/job/history.h"

namespace ranktape::pictures {

// The width of one cell of the call axis.
inline constexpr uint64_t kTicksPerCall = 1'000'000;

// A stretch of either axis, in ticks or in nanoseconds.
struct Span {
  uint64_t start = 0;
  uint64_t end = 0;
};

// Where the actions of one program lie on the call axis. An index is that of an action in the
// program; the index after the last action stands for the program's end.
class CallOrder {
 public:
  explicit CallOrder(std::vector<uint64_t> starts) : starts_(std::move(starts)) {}

  Span At(size_t index) const;
  // The first action that starts at or after `tick`, or the program's end if there is none.
  size_t IndexAt(uint64_t tick) const;

 private:
  std::vector<uint64_t> starts_;
};

// Both axes of one run. The history must outlive it.
class Axes {
 public:
  explicit Axes(const History& history);

  bool HasTimes() const { return first_time_ != kNever; }
  bool EveryCallHasTime() const { return HasTimes() && !lacks_call_times_; }
  // Converts a recorded time to nanoseconds since the run's earliest one. Returns nothing for a
  // time that was not recorded.
  std::optional<uint64_t> Time(uint64_t recorded) const;
  uint64_t LastTime() const { return HasTimes() ? last_time_ - first_time_ : 0; }

  CallOrder OrderOf(size_t program) const;

 private:
  // Pairs of a time and the number of calls that a rank had made by then, in order.
  using Clock = std::vector<std::pair<uint64_t, uint64_t>>;
  const Clock& ClockOf(Rank rank) const;
  std::vector<uint64_t> CellsOfHelper(const Program& helper) const;

  const Job& job_;
  uint64_t first_time_ = kNever;
  uint64_t last_time_ = 0;
  bool lacks_call_times_ = false;
  Rank best_clock_ = kNoRank;  // The rank with the most timed actions.
  mutable std::map<Rank, Clock> clocks_;
};

}  // namespace ranktape::pictures
