// A program's actions, stored so that thousands of ranks fit in memory.
//
// Ranks do much the same, step after step. So a job keeps each distinct action once, and each
// distinct run of 64, and a program is a list of such runs. Only times differ between ranks. They
// lie apart, in a program that has any, and copies share them.
#pragma once

#include <array>
#include <cstddef>
#include <iterator>
#include <memory>
#include <vector>

#include "tape/job/action.h"

namespace ranktape {

struct Counts {
  uint64_t steps = 0;
  uint64_t calls = 0;
};

// A set of kinds of action.
using Acts = uint64_t;
template <typename... Kinds>
constexpr Acts AnyOf(Kinds... kinds) {
  return ((Acts{1} << static_cast<int>(kinds)) | ...);
}
constexpr Acts ActsThatAre(trait::Set traits) {
  Acts acts = 0;
  for (const ActInfo& info : kActs) acts |= (info.traits & traits) != 0 ? AnyOf(info.act) : 0;
  return acts;
}
inline constexpr Acts kFileActs = ActsThatAre(trait::kOnFile);
// Those of any kind that have an error, a turn, another rank's device, or another thread than main.
inline constexpr Acts kFailedActs = Acts{1} << 63;
inline constexpr Acts kActsWithTurns = Acts{1} << 62;
inline constexpr Acts kActsElsewhere = Acts{1} << 61;
inline constexpr Acts kActsOfThreads = Acts{1} << 60;
inline constexpr Acts kSends = Acts{1} << 59;
static_assert(AnyOf(Act::kCount) <= kSends, "each act needs a bit below those");

// The distinct actions of a job. It only grows, and is not for several threads at once.
class ActionTable;
std::shared_ptr<ActionTable> NewActionTable();

class Actions {
 public:
  Actions() = default;
  // `timed` is for a history in which nearly every action has a time.
  explicit Actions(std::shared_ptr<ActionTable> table, bool timed = false)
      : table_(std::move(table)), timed_(timed) {}

  // With no actions, and stored as these are.
  Actions Empty() const { return Actions(table_, timed_); }

  size_t size() const { return pages_.size() * kRun + tail_.size(); }
  bool empty() const { return size() == 0; }

  // The action, whose times may be missing, though it says whether it is open. Equal actions of a
  // job have one address, which lasts as long as the job.
  const Action& Peek(size_t index) const {
    const size_t page = index / kRun;
    return page < pages_.size() ? *pages_[page].run->actions[index % kRun]
                                : *tail_[index - pages_.size() * kRun];
  }
  Action operator[](size_t index) const;
  Action back() const { return (*this)[size() - 1]; }

  void push_back(const Action& action);
  // Quicker than push_back.
  void Append(const Actions& from, size_t index);
  // The same for the action as Peek gives it.
  void AppendUntimed(const Actions& from, size_t index);
  void Set(size_t index, const Action& action);
  template <typename Change>
  void Edit(size_t index, Change change) {
    Action action = (*this)[index];
    change(action);
    Set(index, action);
  }
  void Truncate(size_t count);
  // Calls `keep` on each action from `first` on, which may change it.
  template <typename Keep>
  void Filter(size_t first, Keep keep) {
    const Actions old = *this;
    Truncate(first);
    for (size_t i = first; i < old.size(); ++i) {
      if (Action action = old[i]; keep(action)) push_back(action);
    }
  }

  // These skip whole runs.
  bool Any(Acts acts) const;
  std::vector<size_t> Find(Acts acts) const;
  Counts CountsBefore(size_t index) const;
  // All actions before this index had come back before `time`.
  size_t SettledBefore(uint64_t time) const;

  class Iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using value_type = Action;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = Action;

    Iterator(const Actions& actions, size_t index) : actions_(&actions), index_(index) {}
    Action operator*() const { return (*actions_)[index_]; }
    Iterator& operator++() {
      ++index_;
      return *this;
    }
    bool operator==(const Iterator& other) const = default;

   private:
    const Actions* actions_;
    size_t index_;
  };
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size()}; }

 private:
  friend class ActionTable;
  static constexpr size_t kRun = 64;

  struct Run {
    std::array<const Action*, kRun> actions;
    Acts acts = 0;
    Counts counts;
  };
  // The stored action's `end` has what does not fit of a long duration.
  struct [[gnu::packed]] Time {
    uint64_t start;
    uint32_t duration;
  };
  struct Times {
    std::array<Time, kRun> times;
    uint64_t latest = 0;
  };
  struct Page {
    const Run* run;
    std::shared_ptr<const Times> times;
  };

  Time TimeAt(size_t index) const;
  std::pair<const Action*, Time> Store(const Action& action);
  void Push(const Action* action, Time time);
  void TurnPage();
  Page MakePage(const Action* const* actions, const Time* times) const;

  std::shared_ptr<ActionTable> table_;
  bool timed_ = false;
  std::vector<Page> pages_;
  std::vector<const Action*> tail_;
  std::vector<Time> tail_times_;
  Acts acts_ = 0;  // All that it has, and perhaps more.
};

}  // namespace ranktape
