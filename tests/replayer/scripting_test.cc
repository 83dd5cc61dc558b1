// What the workers are told to do, for what their own tapes cannot show.

#include "replayer/scripting.h"

#include <gmock/gmock.h>

#include "tape/text/text.h"

namespace ranktape {
namespace {

using testing::ElementsAre;

// Rank 0's instructions.
std::vector<Instruction> ScriptOf(const std::string& text) {
  const Job job = ParseText(text, "test").value();
  const TempFolder folder = TempFolder::OnDisk().value();
  const std::string path = folder.path() + "/0";
  EXPECT_TRUE(Scripts(job, RunModel(job, {}), GraphUse::kAll).Write(path, {}, {0}).ok());
  const std::string bytes = ReadFile(InstructionsPath(path)).value();
  std::string_view rest = bytes;
  // A few bytes at a time, so that instructions lie across the reads.
  ScriptReader reader(ReadSetup(path).value(), [&](char* into, size_t) {
    const size_t count = rest.copy(into, 7);
    rest.remove_prefix(count);
    return count;
  });
  std::vector<Instruction> instructions;
  while (const Instruction* instruction = reader.Next()) instructions.push_back(*instruction);
  return instructions;
}

std::vector<std::pair<Act, int>> ActsAndChildren(const std::string& text) {
  std::vector<std::pair<Act, int>> acts;
  for (const Instruction& instruction : ScriptOf(text))
    acts.emplace_back(instruction.action.act, instruction.child);
  return acts;
}

TEST(Scripts, ASplitMakesTheGroupThatAllItsMembersJoinRightAfter) {
  const std::string start = "ranks 3\ngroup pair 0-1\nrank 0-2:\n  split\n";
  const std::string join = "rank 0-1:\n  init group=pair\n";
  EXPECT_THAT(ActsAndChildren(start + join),
              ElementsAre(std::pair(Act::kInit, -1), std::pair(Act::kSplit, 1)));
  EXPECT_THAT(ActsAndChildren(start + "rank 1:\n  step\n" + join),
              ElementsAre(std::pair(Act::kInit, -1), std::pair(Act::kSplit, -1),
                          std::pair(Act::kInit, -1)));
}

TEST(Scripts, MoreDistinctCallsThanTheTableHoldsComeBackInOrder) {
  constexpr uint32_t kSizes = 10'000;
  std::string text = "ranks 1\nrank 0:\n  repeat 2:\n";
  for (uint32_t size = 1; size <= kSizes; ++size)
    text += "    all_reduce f32[" + std::to_string(size) + "]\n";
  const std::vector<Instruction> instructions = ScriptOf(text);
  ASSERT_EQ(instructions.size(), 1 + 2 * kSizes);
  for (uint32_t number = 0; number < 2 * kSizes; ++number) {
    ASSERT_EQ(instructions[1 + number].number, number);
    ASSERT_EQ(instructions[1 + number].action.count(), 1 + number % kSizes);
  }
}

}  // namespace
}  // namespace ranktape
