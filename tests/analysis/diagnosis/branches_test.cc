// The line at which a rank went another way, on tapes that stop where a recorded hang does.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tests/support/verdicts.h"

namespace ranktape {
namespace {

using testing::HasSubstr;

std::string Line(int line) { return absl::StrCat("  alloc x 1KiB tensor site=t.py:", line, "\n"); }

// Its size tells it from the calls of other lines.
std::string Reduce(int line, const std::string& more = "") {
  return absl::StrCat("  all_reduce f32[", line, "] ", more, " site=t.py:", line, "\n  sync\n");
}

std::string Repeated(int times, const std::string& lines) {
  std::string text;
  for (int i = 0; i < times; ++i) text += lines;
  return text;
}

// The last rank is the odd one.
std::string Blocked(int ranks, const std::string& both, const std::string& usual,
                    const std::string& odd) {
  return absl::StrCat("ranks ", ranks, "\nrank 0-", ranks - 2, ":\n", both, usual, "  cut\nrank ",
                      ranks - 1, ":\n", both, odd, "  cut\n");
}

std::string TrainingSteps(int steps) {
  return Repeated(steps, Line(10) + Line(12) + Line(14) + Reduce(14) + "  step\n" + Reduce(16));
}

std::string NextBatch() { return Line(10) + Line(12) + Line(14) + Reduce(14); }

TEST(Branches, ALineThatWasPassedByIsTheSiteIfBothRanTheLineOfTheCall) {
  for (const int ranks : {2, 3}) {
    const Verdict verdict = Judge(Blocked(ranks, TrainingSteps(3), NextBatch(),
                                          Line(10) + Line(14) + "  step\n" + Reduce(16)));
    EXPECT_EQ(Brief(verdict), absl::StrCat("hang missing-call [", ranks - 1, "] t.py:12"));
    EXPECT_EQ(verdict.step, 3U);
    EXPECT_EQ(verdict.is_confident, ranks == 3);
  }
}

TEST(Branches, DdpsComplaintOfUnusedParametersLeadsToTheLine) {
  const Verdict verdict = Judge("ranks 2\nrank 0-1:\n" + TrainingSteps(2) + "rank 0:\n" + Line(10) +
                                Line(12) + Line(14) + "  cut\nrank 1:\n" + Line(10) + Line(14) +
                                "  step\n  exit 1 message=\"Expected to have finished reduction\"");
  EXPECT_EQ(Brief(verdict), "crash exception [1] t.py:12");
  EXPECT_THAT(verdict.fix, HasSubstr("find_unused_parameters"));
}

TEST(Branches, ALineThatOnlyOnePeerRunsIsNoBranch) {
  const std::string tape = "ranks 3\nrank 0-2:\n" + TrainingSteps(3) + Line(10) + "rank 0:\n" +
                           Line(11) + "rank 0-2:\n" + Line(12) + Line(14) + "rank 0-1:\n" +
                           Reduce(14) + "  cut\nrank 2:\n  step\n" + Reduce(16) + "  cut\n";
  EXPECT_EQ(Brief(tape), "hang missing-call [2] t.py:14");
}

TEST(Branches, TheSourceTellsAnAddedCallFromOneThatFollowsTheLoop) {
  const auto judged = [](const std::string& guard) {
    return Brief(Blocked(3, TrainingSteps(3), NextBatch(), Reduce(20, guard)));
  };
  EXPECT_EQ(judged("in-loop"), "hang extra-call [2] t.py:20");
  EXPECT_EQ(judged("by-rank past-loop"), "hang extra-call [2] t.py:20");
  EXPECT_EQ(judged("conditional past-loop"), "hang extra-call [2] t.py:20");
  EXPECT_EQ(judged("past-loop"), "hang missing-call [2] t.py:14");
  EXPECT_EQ(judged(""), "hang missing-call [2] t.py:14");
}

TEST(Branches, TheCorrectCallThatFollowsIsNeverBlamed) {
  EXPECT_EQ(Brief(Blocked(3, TrainingSteps(3), Reduce(20, "in-loop"), NextBatch())),
            "hang missing-call [2] t.py:20");
  EXPECT_EQ(Brief(Blocked(3, TrainingSteps(3), Reduce(20, "past-loop"), NextBatch())),
            "hang extra-call [2] t.py:14");
  EXPECT_EQ(Brief(Blocked(3, "", Reduce(20, "by-rank"), Reduce(22))),
            "hang missing-call [2] t.py:20");
}

TEST(Branches, OfTwoRanksNeitherIsBlamedForTheLengthOfALoop) {
  EXPECT_EQ(Brief(Blocked(2, TrainingSteps(3), NextBatch(), Reduce(20, "past-loop"))),
            "hang missing-call [] t.py:14");
}

TEST(Branches, ASkippedBatchIsFoundLongBeforeTheHang) {
  const Verdict verdict = Judge(Blocked(3, TrainingSteps(2), TrainingSteps(4) + NextBatch(),
                                        Line(10) + Line(12) + TrainingSteps(4) + Reduce(20)));
  EXPECT_EQ(Brief(verdict), "hang missing-call [2] t.py:14");
  EXPECT_EQ(verdict.step, 2U);
  EXPECT_THAT(verdict.summary, HasSubstr("between t.py:12 and t.py:14"));
  EXPECT_THAT(verdict.fix, HasSubstr("before any skips a batch"));
}

TEST(Branches, TheMajorityMayBeTheOnesThatSkipped) {
  const Verdict verdict =
      Judge(Blocked(3, TrainingSteps(2), Line(10) + TrainingSteps(4) + Reduce(20),
                    TrainingSteps(4) + NextBatch()));
  EXPECT_EQ(Brief(verdict), "hang missing-call [0-1] t.py:14");
  EXPECT_THAT(verdict.summary, HasSubstr("between t.py:10 and t.py:12"));
}

TEST(Triggers, ACheckpointsExceptionLeadsToTheRankThatLostAWrite) {
  EXPECT_EQ(
      Brief("ranks 2\nrank 1:\n  write a 1KiB fails=ENOSPC site=t.py:9\n  barrier\n  barrier\n"
            "rank 0:\n  barrier\n  exit 1 message=CheckpointException site=t.py:9\n"),
      "hang io-error [1] t.py:9");
}

TEST(Branches, AFailedAllocationThatWasPutRightIsNoCause) {
  const std::string failure = Line(10) + "  alloc x 1GiB tensor fails site=t.py:12\n";
  const auto judged = [&](const std::string& then) {
    return Brief(Blocked(3, TrainingSteps(2), TrainingSteps(3) + NextBatch(),
                         failure + then + TrainingSteps(2) + Reduce(20)));
  };
  EXPECT_EQ(judged(Line(12) + Line(14) + Reduce(14) + "  step\n" + Reduce(16)),
            "hang missing-call [2] t.py:14");
  EXPECT_EQ(judged(TrainingSteps(1)), "hang oom [2] t.py:12");
}

TEST(Branches, TheWholeJobIsTheMajorityForAGroupOfTwo) {
  std::string tape = "ranks 4\ngroup a 0-1\ngroup b 2-3\n";
  for (int rank = 0; rank < 4; ++rank) {
    const std::string own = Reduce(12, rank < 2 ? "group=a" : "group=b");
    absl::StrAppend(&tape, "rank ", rank, ":\n", Repeated(3, own + Reduce(14) + "  step\n"),
                    rank == 3 ? "" : own, rank == 2 ? "" : Reduce(14), "  cut\n");
  }
  const Verdict verdict = Judge(tape);
  EXPECT_EQ(Brief(verdict), "hang missing-call [3] t.py:12");
}

TEST(Triggers, AnExceptionThatIsUnwindingIsTheCause) {
  const std::string raised = "  handling \"KeyError: 'x'\" site=t.py:11\n";
  const Verdict verdict = Judge(Blocked(3, TrainingSteps(3), NextBatch(), raised + Reduce(20)));
  EXPECT_EQ(Brief(verdict), "hang exception [2] t.py:11");
  EXPECT_THAT(verdict.summary, HasSubstr("KeyError"));
  EXPECT_EQ(
      Brief(Blocked(3, "", TrainingSteps(3) + NextBatch(), raised + TrainingSteps(3) + Reduce(20))),
      "hang missing-call [2] t.py:14");
}

TEST(Triggers, ASignalHeadsTheChainOnlyIfItWasRecent) {
  const Verdict recent =
      Judge(Blocked(3, TrainingSteps(3), TrainingSteps(1) + "  signal TERM\n" + NextBatch(),
                    "  signal TERM\n" + TrainingSteps(1) + Reduce(20, "in-loop")));
  EXPECT_EQ(recent.summary, "rank 2 got SIGTERM in step 3, ranks 0-1 in step 4");
  EXPECT_THAT(recent.fix, HasSubstr("only set a flag"));
  const Verdict old =
      Judge(Blocked(3, "  signal USR1\n" + TrainingSteps(4), NextBatch(), Reduce(20)));
  EXPECT_THAT(old.summary, testing::Not(HasSubstr("SIG")));
}

TEST(Groups, ThatDifferAreAHazardInALuckyRunAndWrongResultsInAnother) {
  const auto tape = [](const std::string& groups, const std::string& first,
                       const std::string& second) {
    return "ranks 4\n" + groups + "rank 0-1:\n  new_group 1 0-1 site=t.py:5\n" +
           "rank 2-3:\n  new_group 1 2-3 site=t.py:5\nrank " + first + ":\n" +
           Reduce(7, "group=1") + "rank " + second + ":\n" + Reduce(7, "group=1-1");
  };
  EXPECT_EQ(Hazards(tape("group 1 0-1\ngroup 1-1 2-3\n", "0-1", "2-3")), "mismatch t.py:5");
  EXPECT_EQ(Brief(tape("group 1 0,3\ngroup 1-1 2,1\n", "0,3", "1-2")),
            "corruption mismatch [] t.py:5");
  EXPECT_EQ(Hazards("ranks 4\nrank 0-3:\n  new_group 1 0-1\n  new_group 2 2-3\n"), "none");
}

TEST(Store, ARankThatWaitsThereIsAVictim) {
  const std::string waiting = "ranks 3\nrank 1-2:\n  store_wait id site=t.py:9\nrank 0:\n";
  EXPECT_EQ(Brief(waiting + "  stall site=t.py:4\n"), "hang stall [0] t.py:4");
  EXPECT_EQ(Brief(waiting + "  exit 0 site=t.py:4\n"), "hang early-exit [0] t.py:4");
  EXPECT_EQ(Brief(waiting + "  store_wait other site=t.py:9\n"), "hang deadlock [] t.py:9");
  EXPECT_EQ(Judge(waiting + "  cut\n").outcome, Outcome::kUnknown);
}

TEST(Advice, ComesFromTheFactsOrNotAtAll) {
  const auto advice = [](const std::string& line) {
    return Judge("ranks 1\nrank 0:\n  " + line).fix;
  };
  EXPECT_EQ(advice("exit 1 message=\"KeyError: 'x'\""), "");
  EXPECT_EQ(advice("die signal=SEGV"), "");
  EXPECT_THAT(advice("die signal=KILL"), HasSubstr("host ran out of memory"));
  EXPECT_THAT(advice("error ncclSend 2 reason=\"no room in /dev/shm\"\n  exit 1"),
              HasSubstr("--shm-size"));
  EXPECT_THAT(Judge(Blocked(3, "", Reduce(5), Reduce(5, "op=max"))).fix, HasSubstr("reduction"));
}

}  // namespace
}  // namespace ranktape
