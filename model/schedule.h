// The order between programs that a tape asks for: turns, and `post` before `await`.
//
// Under a fault that order may be impossible. So it never blocks for good: once nothing else can
// move, the earliest waiter goes ahead.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "tape/job/job.h"

namespace ranktape {

class Schedule {
 public:
  explicit Schedule(const Job& job);

  // Whether the program may enter the action. If not, it is noted as waiting.
  bool Admits(size_t program, const Action& action);
  // The action has been entered, or never will be.
  void Pass(size_t program, const Action& action);
  // The waiting programs that may now go on.
  std::vector<size_t> TakeReleased();
  // Lets one waiting program go on out of order.
  std::optional<size_t> Jump();

 private:
  struct Name {
    std::vector<int> unposted;  // By occurrence: so many programs.
    std::vector<size_t> waiters;
  };

  std::multiset<uint32_t> turns_;  // Of the actions still to come.
  std::set<std::pair<uint32_t, size_t>> turn_waiters_;
  std::map<TextId, Name> names_;
  std::map<std::tuple<size_t, Act, TextId>, size_t> passed_;
  std::vector<size_t> released_;
  std::optional<size_t> jumper_;
};

}  // namespace ranktape
