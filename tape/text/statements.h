// Parses and prints a single statement of a text tape: one line such as `all_reduce f32[8,4]
// group=tp` or `exit 1`. The blocks around the statements (`rank 0-3:`, `repeat 10:`) are handled
// by parse.cc and print.cc.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "base/words.h"
#include "tape/job/job.h"

namespace ranktape {

// A parsed line. It belongs to no rank yet, since one block may be for many.
struct Statement {
  Action action;
  std::optional<End> end;  // Set in place of `action` if the line ends the program.
  bool waits = false;      // The thread waits for the call to finish, as for a barrier.
  // May hold `action`, already entered in the job's table. Programs then append it from here, which
  // saves looking it up again for every rank and repetition.
  Actions stored;
};

// Indices into Job::groups.
using GroupsByName = std::unordered_map<std::string, int>;

// The number of elements in a shape: 32 for "[8,4]".
absl::StatusOr<uint64_t> CountElements(const std::string& shape);

// Parses one line. `verb` is its first word, in lower case, and `words` has the rest.
absl::StatusOr<Statement> ParseStatement(const std::string& verb, Words& words,
                                         const GroupsByName& groups, Job& job);

// The statement for an action. Empty for one that only notes what was observed, such as a fault's
// firing, and that a program cannot be told to do.
std::string PrintAction(const Job& job, const Action& action);
// The statement that ends a program this way. Empty for a clean exit, which needs none.
std::string PrintEnd(const Job& job, const End& end);

}  // namespace ranktape
