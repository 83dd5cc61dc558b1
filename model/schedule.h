// Makes the blocking model keep the order that a tape asks for between programs. A tape can ask in
// two ways. Actions with a `turn` are entered in the order of their turns. And a program's nth
// `await` of a label waits until every program that posts that label has made its nth `post`.
//
// A fault can make that order impossible, for example by blocking the rank whose turn is next. That
// must not look like a hang of the job. So once nothing else can move, the blocking model calls
// Jump to let one waiting program go ahead.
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

  // Whether the program may enter the action now. If not, the program is noted as waiting, and
  // TakeReleased or Jump returns it later.
  bool Admits(size_t program, const Action& action);
  // Notes that the action has been entered, or never will be, so that nobody waits for it any
  // longer.
  void Pass(size_t program, const Action& action);
  // Returns the waiting programs that should try again, and forgets them.
  std::vector<size_t> TakeReleased();
  // Lets one waiting program go on out of order, and returns it. The one with the earliest turn
  // comes first. Returns nothing if no program waits.
  std::optional<size_t> Jump();

 private:
  // The state of one label.
  struct Name {
    std::vector<int> unposted;  // For each n: how many programs have yet to make their nth post.
    std::vector<size_t> waiters;
  };

  std::multiset<uint32_t> turns_;  // The turns of the actions that are still to come.
  // Each is a turn and the program that waits for it.
  std::set<std::pair<uint32_t, size_t>> turn_waiters_;
  std::map<TextId, Name> names_;
  // How often each program has posted or awaited each label.
  std::map<std::tuple<size_t, Act, TextId>, size_t> passed_;
  std::vector<size_t> released_;
  std::optional<size_t> jumper_;
};

}  // namespace ranktape
