#include "analysis/report/pictures/axes.h"

#include <algorithm>

namespace ranktape::pictures {
namespace {

// The part of a cell that comes before its call.
constexpr uint64_t kLead = kTicksPerCall * 3 / 10;
// Ticks up to this cell are exact as JavaScript's numbers.
constexpr uint64_t kLastCell = uint64_t{1} << 33;

uint64_t CellAfter(uint64_t cell, const Action& action) {
  const uint64_t calls =
      action.act == Act::kOmittedCalls ? action.omitted() : action.CountsAsCall();
  return std::min(cell + std::min(calls, kLastCell), kLastCell);
}

std::vector<uint64_t> CellsOfRank(const Actions& actions) {
  std::vector<uint64_t> cells(actions.size() + 1);
  for (size_t i = 0; i < actions.size(); ++i) cells[i + 1] = CellAfter(cells[i], actions.Peek(i));
  return cells;
}

}  // namespace

Span CallOrder::At(size_t index) const {
  const uint64_t start = starts_[index];
  const uint64_t cell = start - start % kTicksPerCall;
  const uint64_t next = index + 1 < starts_.size() ? starts_[index + 1] : cell + kLead;
  const bool is_call = start == cell + kLead;
  return {start, is_call ? next - next % kTicksPerCall : std::min(next, cell + kLead)};
}

size_t CallOrder::IndexAt(uint64_t tick) const {
  return std::lower_bound(starts_.begin(), starts_.end() - 1, tick) - starts_.begin();
}

Axes::Axes(const History& history) : job_(history.job) {
  const auto see = [&](uint64_t time) {
    if (time == 0 || time == kNever) return false;
    first_time_ = std::min(first_time_, time);
    last_time_ = std::max(last_time_, time);
    return true;
  };
  size_t most = 0;
  for (size_t p = 0; p < job_.programs.size(); ++p) {
    size_t timed = 0;
    for (const Action& action : job_.programs[p].actions) {
      if (see(action.start)) {
        ++timed;
        see(std::max(action.start, action.end));
      } else if (action.act == Act::kCall) {
        lacks_call_times_ = true;
      }
    }
    see(job_.programs[p].end.time);
    if (job_.IsRank(p) && timed > most) std::tie(most, best_clock_) = std::tie(timed, p);
  }
  // The model only numbers its file actions.
  if (history.engine == "model") first_time_ = kNever;
}

std::optional<uint64_t> Axes::Time(uint64_t recorded) const {
  if (!HasTimes() || recorded < first_time_ || recorded == kNever) return std::nullopt;
  return recorded - first_time_;
}

const Axes::Clock& Axes::ClockOf(Rank rank) const {
  const auto [known, is_new] = clocks_.try_emplace(rank);
  Clock& clock = known->second;
  if (!is_new || rank == kNoRank) return clock;
  uint64_t cell = 0;
  for (const Action& action : job_.programs[rank].actions) {
    cell = CellAfter(cell, action);
    if (action.start == 0) continue;
    if (clock.empty() || (cell > clock.back().second && action.start >= clock.back().first))
      clock.emplace_back(action.start, cell);
  }
  return clock;
}

std::vector<uint64_t> Axes::CellsOfHelper(const Program& helper) const {
  const bool follows_owner =
      helper.owner >= 0 && helper.owner < job_.ranks && !ClockOf(helper.owner).empty();
  const Clock& clock = ClockOf(follows_owner ? helper.owner : best_clock_);
  std::vector<uint64_t> cells;
  auto next = clock.begin();
  uint64_t cell = 0;
  for (size_t i = 0; i <= helper.actions.size(); ++i) {
    const uint64_t time = i < helper.actions.size() ? helper.actions[i].start : helper.end.time;
    for (; next != clock.end() && next->first <= time; ++next) cell = next->second;
    cells.push_back(cell);
  }
  return cells;
}

CallOrder Axes::OrderOf(size_t program) const {
  const Actions& actions = job_.programs[program].actions;
  const bool is_rank = job_.IsRank(program);
  // Each cell's number gives way to the ticks of what is in it.
  std::vector<uint64_t> starts =
      is_rank ? CellsOfRank(actions) : CellsOfHelper(job_.programs[program]);
  for (size_t first = 0, last = 0; first < starts.size(); first = last) {
    const uint64_t cell = starts[first];
    while (last < starts.size() && starts[last] == cell) ++last;
    const size_t leading = last - first - (is_rank && last < starts.size());
    for (size_t i = 0; first + i < last; ++i)
      starts[first + i] = cell * kTicksPerCall + (i < leading ? kLead * i / leading : kLead);
  }
  return CallOrder(std::move(starts));
}

}  // namespace ranktape::pictures
