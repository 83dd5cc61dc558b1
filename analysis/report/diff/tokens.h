// A program's actions as numbers that are equal across jobs where the actions are.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tape/job/job.h"

namespace ranktape::comparison {

enum Topic : uint8_t { kCalls, kGroups, kWaits, kMemory, kFiles, kSteps, kTopics };
inline constexpr std::string_view kTopicNames[] = {"calls",  "groups", "waits",
                                                   "memory", "files",  "steps"};

struct Token {
  uint64_t value;
  uint32_t place : 31;  // Of its site and paths.
  uint32_t failed : 1;
  uint32_t action;  // Its index.
};
using Tokens = std::array<std::vector<Token>, kTopics>;

class Tokenizer {
 public:
  Tokenizer(const Job& job, bool minds_graphs);
  Tokens Of(const Program& program);

 private:
  uint64_t Text(TextId id);
  uint64_t Value(const Action& action);
  uint32_t Ordinal(int space, uint32_t id);

  const Job& job_;
  Flags call_flags_;
  std::vector<uint64_t> groups_;  // Of their members.
  absl::flat_hash_map<TextId, uint64_t> texts_;
  std::array<absl::flat_hash_map<uint32_t, uint32_t>, 4> ordinals_;  // Within the program.
};

// An open stands for the reads and writes that follow it, whose pieces differ from run to run.
uint64_t BytesMoved(const Actions& actions, size_t open);

}  // namespace ranktape::comparison
