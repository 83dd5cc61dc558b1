// Failures planted in large jobs, each with the smallest job that has it.

#include "replayer/shrink/shrink.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tests/support/verdicts.h"

namespace ranktape {
namespace {

using absl::StrCat;

// Ranks and actions, but for the inits that need not be written.
size_t SizeOf(const std::string& tape) {
  const Job job = ParseText(tape, "tape").value();
  size_t size = job.programs.size();
  for (const Program& program : job.programs)
    size += program.actions.size() - program.actions.Find(AnyOf(Act::kInit)).size();
  return size;
}

// `least` is the known minimum, which is checked to have the failure too.
Shrunk ExpectShrinks(const std::string& tape, const std::vector<std::string>& faults,
                     const std::string& least, const std::vector<std::string>& least_faults = {}) {
  const Verdict failure = Judge(tape, faults);
  Shrunk shrunk = Shrink(ParseText(tape, "tape").value(), ParsePlan(faults).value()).value();
  for (const Verdict& small : {Judge(shrunk.tape, shrunk.faults), Judge(least, least_faults)}) {
    EXPECT_EQ(std::tie(small.outcome, small.cause, small.site),
              std::tie(failure.outcome, failure.cause, failure.site));
    EXPECT_EQ(small.culprits.empty(), failure.culprits.empty());
  }
  if (!faults.empty()) {
    EXPECT_EQ(Brief(shrunk.tape), "ok");
    EXPECT_EQ(Brief(least), "ok");
  }
  EXPECT_LE(2 * SizeOf(shrunk.tape), 3 * SizeOf(least)) << shrunk.tape;
  return shrunk;
}

constexpr const char* kStep =
    "    alloc a 8MiB site=t:1\n    all_gather bf16[4096] site=t:2\n"
    "    all_reduce f32[64,64] site=t:3\n    all_reduce f32[64,64] site=t:4\n"
    "    free a\n    sync\n    step\n";

// Rank 37 takes `odd` for step 6 of 10.
std::string Training(int ranks, const std::string& odd = kStep) {
  return StrCat("ranks ", ranks, "\nrank 0-", ranks - 1, ":\n  repeat 6:\n", kStep,
                "rank 37:\n  repeat 1:\n", odd, "rank 0-36,38-", ranks - 1, ":\n  repeat 1:\n",
                kStep, "rank 0-", ranks - 1, ":\n  repeat 3:\n", kStep, "  barrier site=t:9\n");
}

std::string StepWith(const std::string& line, const std::string& instead) {
  std::string step = kStep;
  return step.replace(step.find(line), line.size(), instead);
}

TEST(Shrink, AMismatchToThreeRanksAndOneCall) {
  const Shrunk shrunk = ExpectShrinks(
      Training(64, StepWith("bf16[4096]", "bf16[4000]")), {},
      "ranks 3\nrank 0-1:\n  all_gather bf16[1] site=t:2\nrank 2:\n  all_gather bf16[2] site=t:2");
  EXPECT_EQ(shrunk.origins[shrunk.verdict.culprits.at(0)], 37);
  EXPECT_EQ(shrunk.tape.find("[40"), std::string::npos) << shrunk.tape;
}

TEST(Shrink, ACallThatWasLeftOut) {
  ExpectShrinks(Training(64, StepWith("    all_reduce f32[64,64] site=t:3\n", "")), {},
                "ranks 3\nrank 0-1:\n  all_reduce f32[1] site=t:3\nrank 0-2:\n  all_gather f32[1]");
}

TEST(Shrink, AFaultMovesWithItsPlaceAndOthersGo) {
  const Shrunk shrunk =
      ExpectShrinks(Training(64), {"kill rank=41 call=19", "oom rank=0-63 step=2 then=skip-step"},
                    "ranks 2\nrank 0-1:\n  all_reduce f32[1] site=t:3", {"kill rank=1 call=0"});
  ASSERT_EQ(shrunk.faults.size(), 1);
  EXPECT_EQ(shrunk.origins[shrunk.verdict.culprits.at(0)], 41);
}

TEST(Shrink, ASkippedBatch) {
  ExpectShrinks(Training(1024), {"oom rank=9 step=4 min=4MiB then=skip-step"},
                "ranks 2\nrank 1:\n  alloc a 4MiB site=t:1\nrank 0-1:\n  all_reduce f32[1]",
                {"oom rank=1 then=skip-step"});
}

TEST(Shrink, ARingOfSendsToTwoRanks) {
  const auto ring = [](int ranks) {
    std::string tape = StrCat("ranks ", ranks, "\n");
    for (int rank = 0; rank < ranks; ++rank) {
      absl::StrAppend(&tape, "rank ", rank, ":\n  send f32[1048576] peer=", (rank + 1) % ranks,
                      " site=p:1\n  recv f32[1048576] peer=", (rank + ranks - 1) % ranks, "\n");
    }
    return tape;
  };
  EXPECT_EQ(ExpectShrinks(ring(64), {}, ring(2)).origins.size(), 2);
}

TEST(Shrink, ALostHostToOneDeath) {
  const Shrunk shrunk =
      ExpectShrinks(Training(256), {"kill-host rank=37 call=4 per-host=8"},
                    "ranks 2\nrank 0-1:\n  all_reduce f32[1] site=t:3", {"kill rank=1 call=0"});
  EXPECT_TRUE(shrunk.faults.at(0).starts_with("kill "));
}

TEST(Shrink, MemoryThatGrowsToOneAllocation) {
  ExpectShrinks(
      "ranks 64\nmemory 10GiB\nrank 37:\n  repeat 200:\n    alloc l 100MiB site=l:1\n    step\n"
      "rank 0-63:\n  all_reduce f32[8]",
      {}, "ranks 2\nmemory 1KiB\nrank 0:\n  all_reduce f32[1]\nrank 1:\n  alloc l 2KiB site=l:1");
}

TEST(Shrink, ADeadlockToItsOwnRanks) {
  const std::string both =
      "rank 20:\n  recv f32[8] peer=37 site=p:1\n  send f32[8] peer=37\n"
      "rank 37:\n  recv f32[8] peer=20 site=p:2\n  send f32[8] peer=20\n";
  const Shrunk shrunk =
      ExpectShrinks(Training(64) + both + "rank 0-63:\n  barrier site=t:9\n", {},
                    "ranks 2\nrank 0:\n  recv f32[1] peer=1\nrank 1:\n  recv f32[1] peer=0");
  EXPECT_EQ(shrunk.origins, (std::vector<Rank>{20, 37}));
}

TEST(Shrink, ATornReadToItsWrite) {
  const std::string save = "rank 0:\n  write out/latest.pt 1GiB site=save:1\n";
  ExpectShrinks(Training(64) + save + save, {"read-during-write path=*.pt nth=1"},
                "ranks 1\n" + save, {"read-during-write"});
}

TEST(Shrink, NeedsAFailure) {
  const Job job = ParseText(Training(64), "tape").value();
  EXPECT_FALSE(Shrink(job, {}).ok());
  EXPECT_FALSE(Shrink(job, ParsePlan({"kill rank=1 call=999"}).value()).ok());
}

TEST(PrintFault, GivesTheTextBack) {
  for (const char* text :
       {"oom rank=0,4-7 step=3 min=4MiB then=skip-step", "kill call=0 signal=TERM",
        "read-during-write path=\"a b/*\" nth=2 wait=250ms"}) {
    EXPECT_EQ(PrintFault(ParseFault(text)->fault), text);
  }
}

}  // namespace
}  // namespace ranktape
