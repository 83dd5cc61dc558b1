// Appends a text tape's statements to one program, and checks them against what it did before.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "tape/text/statements.h"

namespace ranktape {

class ProgramBuilder {
 public:
  absl::Status Add(Job& job, size_t index, const Statement& statement);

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
  std::optional<Action> capture_;
  std::map<std::pair<TextId, bool>, std::vector<uint32_t>> open_;  // By path and whether it writes.
  std::map<TextId, std::vector<std::pair<Flags, Rank>>> live_;     // With their devices.
  std::map<int, bool> usable_;
  std::set<int> implicit_;
};

}  // namespace ranktape
