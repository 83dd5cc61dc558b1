// Where histories first diverged, who is only a victim, what memory held, and how it all reads.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "analysis/report/report.h"
#include "base/files.h"
#include "tests/support/verdicts.h"

namespace ranktape {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

// Each letter is a call of one size from a line of its own, and a dot ends a step.
std::string Calls(const std::string& ranks, const std::string& letters) {
  std::string text = "rank " + ranks + ":\n";
  for (const char letter : letters) {
    text += letter == '.'   ? "  step\n"
            : letter == '|' ? "  barrier site=end:1\n"
            : letter == '!' ? "  alloc x 1GiB fails site=oom:1\n"
                            : std::string("  all_reduce f32[8] site=") + letter + ":1\n  sync\n";
  }
  return text;
}
std::string TwoAgainstOne(const std::string& usual, const std::string& odd) {
  return "ranks 3\n" + Calls("0-1", usual) + Calls("2", odd);
}

// As on a recorded tape, where nothing says what a blocked rank would have done next.
Verdict JudgeWithoutFutures(const std::string& tape) {
  History history = RunModel(ParseText(tape, "tape").value(), {}).history;
  history.futures.clear();
  return VerdictOf(history);
}

TEST(Alignment, FindsACallThatWasLeftOutLongBeforeTheHang) {
  const std::string tape = TwoAgainstOne("ab.ab.ab.ab.ab.|", "ab.a.ab.ab.ab.|");
  for (const Verdict& verdict : {Judge(tape), JudgeWithoutFutures(tape)}) {
    EXPECT_EQ(Brief(verdict), "hang missing-call [2] b:1");
    EXPECT_EQ(verdict.step, 1U);
  }
}

TEST(Alignment, GoesByStepsWhereAllCallsAreAlike) {
  const std::string tape = TwoAgainstOne("a.a.a.a.a.a.|", "a.a..a.a.a.|");
  for (const Verdict& verdict : {Judge(tape), JudgeWithoutFutures(tape)}) {
    EXPECT_EQ(Brief(verdict), "hang missing-call [2] a:1");
    EXPECT_EQ(verdict.step, 2U);
  }
  EXPECT_EQ(Brief(TwoAgainstOne("a.a.a.a.|", "a.aa.a.a.|")), "hang extra-call [2] a:1");
}

TEST(Alignment, AShiftThatNeverHangsIsCorruption) {
  EXPECT_EQ(Brief(TwoAgainstOne("ab.ab.ab.ab.|", "ab.b.ab.abb.|")),
            "corruption missing-call [2] a:1");
  EXPECT_EQ(Brief(TwoAgainstOne("ab.ab.ab.|", "ab.ba.ab.|")), "corruption mismatch [2] b:1");
}

TEST(Alignment, StepCountsAloneGiveOnlyANote) {
  const Verdict verdict = Judge(TwoAgainstOne("a.a.a.a.a.|", "a..a.a.aa.|"));
  EXPECT_EQ(Brief(verdict), "ok");
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("step together, then rank 2 left out")));
}

// Each rank takes one to three steps after each call, as in local SGD.
TEST(Alignment, UnevenLocalStepsNeitherMakeNorMoveAFailure) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::string healthy = "ranks 3\n";
    std::string broken = healthy;
    for (const std::string rank : {"0", "1", "2"}) {
      std::string letters;
      for (int round = 0; round < 24; ++round) letters += "a" + std::string(1 + random() % 3, '.');
      healthy += Calls(rank, letters + "|");
      broken += Calls(rank, letters) + "  all_reduce f32[" + (rank == "2" ? "9" : "8") +
                "] site=a:1\n  sync\n";
    }
    EXPECT_EQ(Brief(healthy), "ok") << seed;
    EXPECT_EQ(Brief(JudgeWithoutFutures(broken)), "hang mismatch [2] a:1") << seed;
  }
}

TEST(Alignment, ASizeThatCameEarlierIsNoSignOfALoop) {
  std::string tape = "ranks 3\nrank 0-2:\n";
  for (const int size : {5, 8, 3, 7, 9, 4})
    tape += "  all_reduce f32[" + std::to_string(size) + "]\n";
  tape +=
      "rank 0-1:\n  all_reduce f32[8]\n  sync\n  cut\nrank 2:\n  all_reduce f32[9]\n  sync\n  cut";
  EXPECT_EQ(Brief(tape), "hang mismatch [2]");
}

TEST(Alignment, LinesAndStepsThatDifferByDesignAreNone) {
  EXPECT_EQ(Brief(TwoAgainstOne("a.a.a.|", "b.b.b.|")), "ok");
  EXPECT_EQ(Brief(TwoAgainstOne("a.a.a.a.|", "..a.aa.a.|")), "ok");
  EXPECT_EQ(Brief(TwoAgainstOne("a.a.a.a.|", "a..a..a..a..|")), "ok");
  // Each rank in turn gives its data, from a line of its own.
  EXPECT_EQ(
      Brief("ranks 3\n" + Calls("0", "abb.abb.") + Calls("1", "bab.bab.") + Calls("2", "bba.bba.")),
      "ok");
  EXPECT_EQ(Brief("ranks 2\n" + Calls("0", "ab.ab.") + Calls("1", "ba.ba.")), "ok");
}

TEST(Alignment, WithNoMajorityNamesTheRankThatBrokeItsRoutineAtLowConfidence) {
  const Verdict verdict = Judge("ranks 2\n" + Calls("0", "ab.ab.ab.|") + Calls("1", "ab.a.ab.|"));
  EXPECT_EQ(Brief(verdict), "hang missing-call [1] b:1");
  EXPECT_FALSE(verdict.is_confident);
}

TEST(Alignment, WithNoMajorityAndNoRoutineNamesNoRank) {
  EXPECT_THAT(Judge("ranks 2\n" + Calls("0", "ab.ab.|") + Calls("1", "a.a.|")).culprits,
              testing::IsEmpty());
}

TEST(Alignment, AnErrorIsBlamedOnlyForWhatFollowsIt) {
  EXPECT_EQ(Brief(TwoAgainstOne("ab.ab.ab.ab.ab.|", "ab.a!.ab.ab.ab.|")), "hang oom [2] oom:1");
  EXPECT_EQ(Brief(TwoAgainstOne("ab.ab.ab.ab.ab.|", "!ab.ab.ab.a.ab.|")),
            "hang missing-call [2] b:1");
}

TEST(Alignment, SkipsThatCancelOutAreCorruptionAndRetriesAreNot) {
  const auto tape = [](const std::string& again) {
    const std::string batch = "  alloc x 1KiB site=data:1\n";
    const std::string rest = "  alloc y 1MiB site=forward:1\n  all_reduce f32[8]\n  step\n";
    const std::string failed = batch + "  alloc y 1GiB fails site=forward:1\n" + again + rest;
    return "ranks 2\nrank 0:\n" + batch + rest + failed + batch + rest + "rank 1:\n" + batch +
           rest + batch + rest + failed;
  };
  EXPECT_EQ(Brief(tape("  alloc x 1KiB site=data:1\n")), "corruption oom [0-1] forward:1");
  EXPECT_EQ(Brief(tape("")), "ok");
}

TEST(Alignment, UnevenSizesAreNoMismatch) {
  const auto tape = [](const std::string& call, const std::string& flag) {
    return "ranks 3\nrank 0-1:\n  " + call + " f32[8] " + flag + "\nrank 2:\n  " + call +
           " f32[20] " + flag;
  };
  EXPECT_EQ(Brief(tape("all_to_all", "")), "ok");
  EXPECT_EQ(Brief(tape("all_to_all", "even")), "hang mismatch [2]");
  EXPECT_EQ(Brief(tape("all_to_all", ""), {"change-call rank=1"}), "hang mismatch [1]");
  EXPECT_EQ(Brief(tape("all_gather", "uneven")), "ok");
}

TEST(Alignment, BranchesWithinAStepAreNoShift) {
  EXPECT_EQ(Brief(TwoAgainstOne("a.b.a.a.|", "b.a.a.b.|")), "ok");
  EXPECT_EQ(Brief(TwoAgainstOne("ab.ab.|", "ab.ba.|")), "corruption mismatch [2] b:1");
}

TEST(Alignment, ARankThatStandsInFromAnotherLineHasNotShifted) {
  const auto epochs = [](const std::string& rank, const std::string& epoch) {
    return Calls(rank, epoch + "jk" + epoch + "jk");
  };
  EXPECT_EQ(Brief("ranks 3\n" + epochs("0", "ab.ab.jjjj") + epochs("1", "ab.ab.ab.jj") +
                  epochs("2", "ab.ab.ab.ab.")),
            "ok");
}

// Each digit is a step with so many calls.
std::string Steps(int rank, const std::string& call, const std::string& counts) {
  std::string text = "rank " + std::to_string(rank) + ":\n";
  for (const char count : counts) {
    for (int i = 0; i < count - '0'; ++i) text += "  " + call + "\n";
    text += "  sync\n  step\n";
  }
  return text + "  barrier site=end:1\n";
}

TEST(Routine, ShowsWhichEndOfAMessageIsWrong) {
  const auto tape = [](const std::string& sends, const std::string& receives) {
    return "ranks 3\n" + Steps(0, "send f32[8] peer=1 site=send:1", sends) +
           Steps(1, "recv f32[8] peer=0 site=recv:1", receives) + Steps(2, "", "0000");
  };
  EXPECT_EQ(Brief(tape("1011", "1111")), "hang missing-call [0] send:1");
  EXPECT_EQ(Brief(JudgeWithoutFutures(tape("1011", "1111"))), "hang missing-call [0] send:1");
  EXPECT_EQ(Judge(tape("1011", "1111")).step, 1);
  EXPECT_EQ(Brief(tape("1111", "1101")), "corruption missing-call [1] recv:1");
  EXPECT_EQ(Brief(tape("1121", "1111")), "corruption extra-call [0] send:1");
  EXPECT_EQ(Brief(tape("1021", "1111")), "ok");
  EXPECT_EQ(Brief(tape("2110", "1111")), "ok");
}

TEST(Routine, NamesTheRankInAJobOfTwo) {
  EXPECT_EQ(Brief("ranks 2\n" + Steps(0, "send f32[8] peer=1 site=send:1", "1011") +
                  Steps(1, "recv f32[8] peer=0", "1111")),
            "hang missing-call [0] send:1");
}

TEST(Routine, IsWeighedAgainstWhatOtherPairsDid) {
  const auto tape = [](const std::string& others) {
    const std::string call = "all_reduce f32[8] site=pair:1 group=";
    return "ranks 4\ngroup a 0-1\ngroup b 2-3\n" + Steps(0, call + "a", "1121") +
           Steps(1, call + "a", "1111") + Steps(2, call + "b", others) +
           Steps(3, call + "b", others);
  };
  EXPECT_EQ(Brief(tape("1111")), "hang extra-call [0] pair:1");
  EXPECT_EQ(Brief(tape("1121")), "hang missing-call [1] pair:1");
}

TEST(Routine, ALastCallThatNoOtherRankMadeIsExtra) {
  EXPECT_EQ(Brief("ranks 4\ngroup a 0-1\nrank 0-1:\n  barrier group=a\n  step\n"
                  "rank 0:\n  barrier group=a site=log:1"),
            "hang extra-call [0] log:1");
}

TEST(Culprits, TheRankThatCrashesMayBeAVictim) {
  const std::string start = "ranks 3\nrank 0-2:\n  barrier\n";
  EXPECT_EQ(Brief(start + "rank 2:\n  all_gather f32[8]\nrank 0-1:\n  all_reduce f32[8]\n  exit 1"),
            "hang mismatch [2]");
  EXPECT_EQ(Brief(start + "rank 2:\n  die\nrank 0-1:\n  error ncclAllReduce 6\n  exit 1"),
            "crash rank-death [2]");
  EXPECT_EQ(Brief(start + "rank 2:\n  stall\nrank 0-1:\n  all_reduce f32[8]\n"
                          "  die signal=ABRT thread=watchdog"),
            "hang stall [2]");
  const std::string wrong = start +
                            "rank 2:\n  all_reduce bf16[8]\nrank 0-1:\n  all_reduce f16[8]\n"
                            "rank 0:\n  sync\n  exit 1 message=";
  EXPECT_EQ(Brief(wrong + "'loss is NaN'"), "crash mismatch [2]");
  EXPECT_EQ(Brief(wrong + "KeyError"), "crash exception [0]");
  EXPECT_THAT(Judge(wrong + "KeyError").chain, Contains(HasSubstr("results were wrong")));
}

TEST(Culprits, AKilledWorkerComesBeforeTheErrorOfItsRank) {
  const std::string tape = "ranks 2\nhelper loader of=1:\n  die\nrank 1:\n  exit 1 message=";
  EXPECT_EQ(Brief(tape + "'RuntimeError: DataLoader worker exited'"), "crash rank-death [1]");
  EXPECT_EQ(Brief(tape + "KeyError"), "crash exception [1]");
}

TEST(Culprits, OnGlooAreThoseWhoMadeFewerGroups) {
  EXPECT_EQ(Brief("ranks 4\ngroup even 0,2 gloo\ngroup a 0-3 gloo\ngroup b 0-3 gloo\n"
                  "rank 0,2:\n  init group=even\n  init group=b\nrank 1,3:\n  init group=a"),
            "hang mismatch [1,3]");
}

TEST(Culprits, SeveralCanCoexist) {
  EXPECT_EQ(Brief("ranks 5\n" + Calls("0-2", "ab.ab.ab.ab.|") + Calls("3", "ab.a.ab.ab.|") +
                  Calls("4", "ab.ab.b.ab.|")),
            "hang missing-call [3-4] b:1");
  EXPECT_EQ(Brief(R"(ranks 6
group low 0-2
group high 3-5
rank 0,2:
  all_reduce f32[8] group=low
rank 1:
  all_reduce f32[9] group=low site=a:1
rank 3-4:
  all_reduce f32[8] group=high
rank 5:
  all_reduce f16[8] group=high site=a:2)"),
            "hang mismatch [1,5] a:1");
}

TEST(Culprits, TheRankThatIsAbsentMayBeAVictim) {
  EXPECT_EQ(Brief(R"(ranks 4
group pair 0-1
rank 0:
  recv f32[8] from=1
  sync
rank 1:
  recv f32[8] from=2
  send f32[8] to=0
rank 2:
  stall site=data:1
rank 0-1,3:
  barrier)"),
            "hang stall [2] data:1");
}

TEST(Culprits, ACallLeftOutInOneGroupIsNoDeadlock) {
  const std::string tape = R"(ranks 3
group other 0-2
rank 0-1:
  all_reduce f32[4] group=other site=a:1
  sync
rank 0-2:
  barrier site=a:2)";
  EXPECT_EQ(Brief(tape), "hang missing-call [2] a:1");
  EXPECT_EQ(Brief(JudgeWithoutFutures(tape)), "hang deadlock [2] a:2");
}

TEST(Culprits, NoneWhereEveryHostIsIdle) {
  const Verdict verdict =
      Judge("ranks 2\nrank 0-1:\n  barrier\n  step\n  open data/9.mp4 read site=reader:1\n  stall");
  EXPECT_EQ(Brief(verdict), "hang stall [] reader:1");
  EXPECT_THAT(verdict.chain, Contains(HasSubstr("opening data/9.mp4")));
}

TEST(Confidence, IsLowWhereARankIsCutShort) {
  const std::string tape = "ranks 4\n" + Calls("0-1", "a|") + Calls("2", "aa");
  EXPECT_TRUE(Judge(tape + Calls("3", "a|")).is_confident);
  const Verdict verdict = Judge(tape + Calls("3", "a") + "  cut");
  EXPECT_EQ(verdict.culprits, std::vector{2});
  EXPECT_FALSE(verdict.is_confident);
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("rank 3")));
}

TEST(Blocks, TheirOrderDoesNotMatter) {
  const std::string blocks[] = {Calls("0", "ab.ab.|"), Calls("1", "ab.b.|"), Calls("2", "ab.ab.|")};
  EXPECT_EQ(ReportJson(Judge("ranks 3\n" + blocks[0] + blocks[1] + blocks[2])),
            ReportJson(Judge("ranks 3\n" + blocks[2] + blocks[1] + blocks[0])));
}

Memory MemoryOf(const std::string& program, const std::vector<std::string>& faults = {}) {
  return Judge("ranks 1\nmemory 16GiB\nrank 0:\n" + program, faults).memory.value_or(Memory{});
}

TEST(Memory, ExhaustionListsTheLargestHolders) {
  const Memory memory = MemoryOf(
      "  alloc w 4GiB site=model:1\n  repeat 3:\n    alloc a 3GiB site=forward:1\n  alloc g 5GiB");
  EXPECT_EQ(memory.kind, "exhaustion");
  EXPECT_EQ(memory.request, uint64_t{5} << 30);
  EXPECT_EQ(memory.capacity, uint64_t{16} << 30);
  EXPECT_EQ(memory.live, uint64_t{13} << 30);
  ASSERT_EQ(memory.holders.size(), 2U);
  EXPECT_EQ(memory.holders[0].site, "forward:1");
  EXPECT_EQ(memory.holders[0].count, 3U);
}

TEST(Memory, GrowthNamesTheLineThatLeaks) {
  const Verdict verdict = Judge(R"(ranks 1
memory 16GiB
rank 0:
  alloc weights 8GiB site=model:1
  repeat 20:
    alloc activations 3GiB site=forward:1
    alloc loss 512MiB site=log:1
    free activations
    step)");
  EXPECT_EQ(Brief(verdict), "crash oom [0] log:1");
  EXPECT_EQ(verdict.memory.value_or(Memory{}).kind, "growth");
  EXPECT_THAT(verdict.chain,
              Contains(HasSubstr("512 MiB a step for 9 steps, most of it from log:1")));
}

TEST(Memory, AllWhoFillAnotherGpuAreCulpritsUnlessTheirPartIsATrifle) {
  EXPECT_EQ(Brief("ranks 6\nmemory 16GiB\nrank 5:\n  alloc c 1KiB device=0\n"
                  "rank 0-4:\n  alloc c 5GiB device=0 site=load:1\n  barrier"),
            "hang oom [1-4] load:1");
}

TEST(Memory, WithRoomToSpareIsNotExplainedAway) {
  EXPECT_EQ(MemoryOf("  alloc a 1GiB", {"oom"}).kind, "injected");
  EXPECT_EQ(MemoryOf("  alloc s 2GiB segment\n  alloc a 1GiB tensor fails\n  exit 1").kind,
            "unknown");
}

TEST(Resume, AShapeErrorIsTracedToTheLoad) {
  const auto tape = [](const std::string& state, const std::string& message) {
    return "ranks 2\nrank 0-1:\n  read old.pt 1MiB site=t:1\n  state Adam[0] f32[64,24] loaded "
           "site=t:2\n  state Adam[0]/m " +
           state +
           " loaded site=t:2\n  barrier\nrank 0:\n  cut\nrank 1:\n  exit 1 site=t:9 message='" +
           message + "'";
  };
  const Verdict verdict = Judge(tape("f32[64,20]", "size 20 against 24"));
  EXPECT_EQ(Brief(verdict), "crash exception [0-1] t:2");
  EXPECT_THAT(verdict.summary, HasSubstr("old.pt"));
  EXPECT_EQ(Brief(tape("f32[64,20]", "KeyError")), "crash exception [1] t:9");
  EXPECT_EQ(Brief(tape("f32[64,1]", "size 3 against 4")), "crash exception [1] t:9");
}

TEST(Files, AReadBeforeTheWriteIsARace) {
  const std::string reader =
      "ranks 2\nrank 1:\n  open a.pt read fails=ENOENT site=load:1\n  exit 1 message=a.pt\n";
  EXPECT_EQ(Brief(reader + "rank 0:\n  write a.pt 1MiB site=save:1"), "crash file-race [0] save:1");
  EXPECT_EQ(Brief(reader), "crash io-error [1] load:1");
}

TEST(Text, ShowsTheSourceLineOnlyOfCode) {
  const TempFolder folder = TempFolder::OnDisk().value();
  const auto report = [&](const std::string& name) {
    const std::string path = folder.path() + "/" + name;
    EXPECT_TRUE(WriteFile(path, "import os\n    loss.backward()\n").ok());
    return ReportText(Judge("ranks 1\nrank 0:\n  exit 1 site=" + Quote(path + ":2")));
  };
  EXPECT_THAT(report("train.py"), HasSubstr("train.py:2   loss.backward()\n"));
  EXPECT_THAT(report("secret"), Not(HasSubstr("backward")));
}

TEST(Text, FitsOneScreenWithThousandsOfRanks) {
  constexpr int kRanks = 4096;
  std::string tape = "ranks " + std::to_string(kRanks) + "\n";
  for (int first = 0; first < kRanks; first += 2) {
    const std::string pair = FormatRanks({first, first + 1});
    tape.append("group g").append(pair).append(" ").append(pair).append("\nrank ").append(pair);
    tape.append(":\n  barrier group=g")
        .append(pair)
        .append("\nrank ")
        .append(std::to_string(first))
        .append(":\n  step\n");
  }
  const Verdict verdict = Judge(tape + "rank 0-4095:\n  barrier", {"kill rank=3001"});
  EXPECT_EQ(Brief(verdict), "hang rank-death [3001]");
  const std::string text = ReportText(verdict);
  EXPECT_LT(std::count(text.begin(), text.end(), '\n'), 24) << text;
  EXPECT_LT(text.size(), 1200U) << text;
}

}  // namespace
}  // namespace ranktape
