// Turns a program's actions into numbers, called tokens, that comparison.cc can line up quickly.
// Actions of two different runs get equal tokens if they do the same thing. For example, two
// all_reduces of f32[8] on each run's first stream are equal, whatever the streams are named.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tape/job/job.h"

namespace ranktape::comparison {

// The kinds of action that are lined up separately. kTopics is their number.
enum Topic : uint8_t { kCalls, kGroups, kWaits, kMemory, kFiles, kSteps, kTopics };
inline constexpr std::string_view kTopicNames[] = {"calls",  "groups", "waits",
                                                   "memory", "files",  "steps"};

struct Token {
  uint64_t value;       // A hash of what the action does.
  uint32_t place : 31;  // A hash of its site and paths, which may differ in a match.
  uint32_t failed : 1;
  uint32_t action;  // Its index in the program.
};
using Tokens = std::array<std::vector<Token>, kTopics>;

// Makes the tokens of one job's programs. Compare() explains `minds_graphs`.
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
  std::vector<uint64_t> groups_;  // For each group, a hash of its members.
  absl::flat_hash_map<TextId, uint64_t> texts_;
  // Numbers the program's streams, paths, threads and groups in the order of their first use.
  std::array<absl::flat_hash_map<uint32_t, uint32_t>, 4> ordinals_;
};

// The bytes that were read or written through the open at index `open`. Only this total is
// compared, since two runs may move the same file in different pieces.
uint64_t BytesMoved(const Actions& actions, size_t open);

}  // namespace ranktape::comparison
