// One line of a text tape's program, both ways.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "base/words.h"
#include "tape/job/job.h"

namespace ranktape {

// An action as written, before it is given to a rank.
struct Statement {
  Action action;
  std::optional<End> end;  // Set instead, if the line ends the program.
  bool waits = false;      // A barrier: the host waits for it.
  Actions stored;          // If it holds the action, programs take it from there, which is quicker.
};

using GroupsByName = std::unordered_map<std::string, int>;

// The number of elements in "[8,4]".
absl::StatusOr<uint64_t> CountElements(const std::string& shape);

// `verb` is the line's first word, in lower case.
absl::StatusOr<Statement> ParseStatement(const std::string& verb, Words& words,
                                         const GroupsByName& groups, Job& job);

// Empty for evidence that is no part of a program.
std::string PrintAction(const Job& job, const Action& action);
// Empty for a clean exit.
std::string PrintEnd(const Job& job, const End& end);

}  // namespace ranktape
