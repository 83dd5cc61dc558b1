// Where actions lie on the two axes: that of time, which a history may lack, and that of calls,
// which every history has.
//
// On the axis of calls, cell n holds a rank's call number n, after all that the rank did since the
// call before. A helper makes no calls, so it follows a rank's by the clock.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "tape/job/history.h"

namespace ranktape::pictures {

// The width of a cell.
inline constexpr uint64_t kTicksPerCall = 1'000'000;

struct Span {
  uint64_t start = 0;
  uint64_t end = 0;
};

// One program on the axis of calls. The index after its last action stands for its end.
class CallOrder {
 public:
  explicit CallOrder(std::vector<uint64_t> starts) : starts_(std::move(starts)) {}

  Span At(size_t index) const;
  // The first index that does not begin before the tick, or else the end's.
  size_t IndexAt(uint64_t tick) const;

 private:
  std::vector<uint64_t> starts_;
};

class Axes {
 public:
  explicit Axes(const History& history);

  bool HasTimes() const { return first_time_ != kNever; }
  bool EveryCallHasTime() const { return HasTimes() && !lacks_call_times_; }
  // In nanoseconds since the first that the history has. Nothing if it was not recorded.
  std::optional<uint64_t> Time(uint64_t recorded) const;
  uint64_t LastTime() const { return HasTimes() ? last_time_ - first_time_ : 0; }

  CallOrder OrderOf(size_t program) const;

 private:
  // How many calls a rank had made by each of its times.
  using Clock = std::vector<std::pair<uint64_t, uint64_t>>;
  const Clock& ClockOf(Rank rank) const;
  std::vector<uint64_t> CellsOfHelper(const Program& helper) const;

  const Job& job_;
  uint64_t first_time_ = kNever;
  uint64_t last_time_ = 0;
  bool lacks_call_times_ = false;
  Rank best_clock_ = kNoRank;  // The rank that has most times.
  mutable std::map<Rank, Clock> clocks_;
};

}  // namespace ranktape::pictures
