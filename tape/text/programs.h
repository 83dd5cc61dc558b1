// Builds one program from the statements of a text tape. statements.h parses a line alone. This
// file does what depends on the lines before: it pairs a `free` with its `alloc`, gives open files
// their handles, and refuses a statement that makes no sense where it stands.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "tape/text/statements.h"

namespace ranktape {

// The parser keeps one of these for each rank and helper.
class ProgramBuilder {
 public:
  // Appends the statement to `job.programs[index]`, or says why it cannot come here.
  absl::Status Add(Job& job, size_t index, const Statement& statement);

  // Whether a statement such as `exit` has ended the program.
  bool ended() const { return ended_; }
  // The groups that the program uses without an `init` of its own.
  const std::set<int>& implicit_groups() const { return implicit_; }

 private:
  absl::Status AddMemory(const Job& job, Rank rank, Action action, Actions& actions);
  absl::Status CheckCapture(const Action& action);
  absl::Status CheckGroup(const Group& group, Rank rank, const Action& action);
  absl::Status AddFile(const Job& job, Program& program, Action action);

  bool ended_ = false;
  uint32_t handles_ = 0;
  std::optional<Action> capture_;  // The `begin_capture` that has not been ended yet.
  // The handles of the open files, by path and by whether they are open for writing.
  std::map<std::pair<TextId, bool>, std::vector<uint32_t>> open_;
  // The allocations that have not been freed, by name, each with its flags and device.
  std::map<TextId, std::vector<std::pair<Flags, Rank>>> live_;
  std::map<int, bool> usable_;  // By group: whether the program has a communicator for it now.
  std::set<int> implicit_;
};

}  // namespace ranktape
