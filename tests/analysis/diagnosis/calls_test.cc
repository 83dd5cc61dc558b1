// Verdicts on jobs whose calls do not fit together.

#include <gtest/gtest.h>

#include "tests/support/verdicts.h"

namespace ranktape {
namespace {

// Ranks 0 and 1 make one call and rank 2 another, between calls that agree.
std::string OddOneOut(const std::string& usual, const std::string& odd) {
  const std::string agreed = "rank 0-2:\n  all_gather i64[3] site=all:1\n  sync\n";
  return "ranks 3\n" + agreed + "rank 0-1:\n  " + usual + " site=usual:1\nrank 2:\n  " + odd +
         " site=odd:1\n" + agreed;
}

TEST(Mismatch, OfKindSizeOrRootHangs) {
  const std::pair<const char*, const char*> pairs[] = {
      {"all_reduce f32[8]", "reduce_scatter f32[8]"},
      {"all_reduce f32[8]", "all_reduce f32[9]"},
      {"all_reduce f32[8]", "all_reduce f16[8]"},
      {"broadcast f32[8] root=0", "broadcast f32[8] root=1"}};
  for (const auto& [usual, odd] : pairs) {
    EXPECT_EQ(Brief(OddOneOut(usual, odd)), "hang mismatch [2] odd:1") << odd;
  }
}

TEST(Mismatch, OfReductionOrEqualWidthTypeCorrupts) {
  for (const char* odd : {"all_reduce f32[8] op=max", "all_reduce i32[8]"}) {
    EXPECT_EQ(Brief(OddOneOut("all_reduce f32[8]", odd)), "corruption mismatch [2] odd:1") << odd;
  }
}

TEST(Mismatch, OfShapeAloneIsNone) {
  EXPECT_EQ(Brief(OddOneOut("all_reduce f32[8]", "all_reduce f32[2,4]")), "ok");
}

TEST(Mismatch, IncludesSwappedOrder) {
  EXPECT_EQ(Brief(R"(ranks 3
rank 0,2:
  all_reduce f32[8] site=a:1
  broadcast f32[4] root=0 site=a:2
  sync
rank 1:
  broadcast f32[4] root=0 site=a:2
  all_reduce f32[8] site=a:1
  sync)"),
            "hang mismatch [1] a:2");
}

TEST(Mismatch, WithNoMajorityNamesNoRank) {
  const Verdict verdict = Judge(R"(ranks 4
rank 0-1:
  all_reduce f32[8]
  sync
rank 2-3:
  all_reduce f32[9]
  sync)");
  EXPECT_EQ(Brief(verdict), "hang mismatch []");
}

TEST(Mismatch, InASubgroupNamesAGlobalRank) {
  EXPECT_EQ(Brief(R"(ranks 6
group odd 5,3,1
rank 1,3:
  all_reduce f32[8] group=odd
  sync
rank 5:
  all_reduce f32[9] group=odd site=a:1
  sync
rank 0-5:
  barrier)"),
            "hang mismatch [5] a:1");
}

// Some ranks make a call that the others leave out.
std::string OnlyOn(const std::string& ranks) {
  return "ranks 3\nrank 0-2:\n  all_reduce f32[8] site=a:1\n  sync\nrank " + ranks + R"(:
  broadcast i64[2] root=0 site=a:2
rank 0-2:
  all_gather f32[4] site=a:3
  all_reduce f32[16] site=a:4
  barrier site=a:5)";
}

TEST(Calls, OneLeftOutIsMissing) { EXPECT_EQ(Brief(OnlyOn("0,2")), "hang missing-call [1] a:2"); }

TEST(Calls, OneAddedIsExtra) { EXPECT_EQ(Brief(OnlyOn("0")), "hang extra-call [0] a:2"); }

// No rank gets past the odd call, so only the steps before it show what should have come.
TEST(Calls, EarlierStepsShowWhatWasLeftOut) {
  const std::string first = "    broadcast i64[2] root=0 site=a:1\n    sync\n";
  const std::string rest = "    all_reduce f32[8] site=a:2\n    sync\n    step\n";
  EXPECT_EQ(Brief("ranks 3\nrank 0,2:\n  repeat 4:\n" + first + rest + "rank 1:\n  repeat 3:\n" +
                  first + rest + "rank 1:\n" + rest),
            "hang missing-call [1] a:1");
}

TEST(Calls, ALoopLeftEarlyIsAMissingCall) {
  EXPECT_EQ(Brief(R"(ranks 3
rank 0-2:
  repeat 4:
    all_reduce f32[8] site=a:1
    sync
    step
rank 0-1:
  all_reduce f32[8] site=a:1
  sync
  step
rank 0-2:
  barrier site=a:2)"),
            "hang missing-call [2] a:1");
}

// Rank 2 uses two groups in the other order.
std::string Crossed(const std::string& between) {
  const std::string world = "  all_reduce f32[8] stream=s1 site=a:1\n" + between;
  const std::string other = "  all_reduce f32[4] stream=s2 group=other site=a:2\n" + between;
  return "ranks 3\ngroup other 0-2\nrank 0-2:\n  barrier\n  barrier group=other\nrank 0-1:\n" +
         world + other + "rank 2:\n" + other + world + "rank 0-2:\n  sync";
}

TEST(Deadlock, AcrossGroupsNamesTheRankWhoseOrderDiffers) {
  EXPECT_EQ(Brief(Crossed("  sync\n")), "hang deadlock [2] a:2");
}

TEST(Streams, LetCallsInCrossedOrderPassEachOther) { EXPECT_EQ(Brief(Crossed("")), "ok"); }

TEST(Streams, AnEventOrdersThemAgain) {
  EXPECT_EQ(Brief(Crossed("  record e1 stream=s1\n  record e2 stream=s2\n"
                          "  wait e1 stream=s2\n  wait e2 stream=s1\n")),
            "hang deadlock [2] a:2");
}

TEST(Streams, ASyncWaitsOnlyForWhatItNames) {
  EXPECT_EQ(Brief(Crossed("  sync stream=idle\n")), "ok");
  EXPECT_EQ(Brief(Crossed("  record e stream=idle\n  sync event=e\n")), "ok");
  EXPECT_EQ(Brief(Crossed("  sync stream=s1\n  sync stream=s2\n")), "hang deadlock [2] a:2");
}

// Each of two ranks sends and then receives. A batch before that may have connected them.
std::string SendFirst(const std::string& tensor, bool connected, const std::string& block) {
  std::string tape = "ranks 2\n";
  for (const int rank : {0, 1}) {
    const std::string peer = " peer=" + std::to_string(1 - rank) + "\n";
    const auto add = [&](const std::string& title, const std::string& what) {
      tape.append("  ").append(title).append("\n    send ").append(what).append(peer);
      tape.append("    recv ").append(what).append(peer).append("  sync\n");
    };
    tape += "rank " + std::to_string(rank) + ":\n";
    if (connected) add("batch:", "f32[1]");
    add(block, tensor);
  }
  return tape;
}

TEST(Sends, LargeOnesThatCrossDeadlock) {
  EXPECT_EQ(Brief(SendFirst("f32[16384,8192]", true, "repeat 1:")), "hang deadlock []");
  EXPECT_EQ(Brief(SendFirst("f32[4096,4096]", true, "repeat 1:") + "transport nvlink"),
            "hang deadlock []");
}

TEST(Sends, InABatchPass) {
  const Verdict verdict = Judge(SendFirst("f32[4096,4096]", false, "batch:"));
  EXPECT_EQ(Brief(verdict), "ok");
  EXPECT_TRUE(verdict.hazards.empty());
}

TEST(Sends, SmallOnesThatCrossAreAHazard) {
  const Verdict verdict = Judge(SendFirst("f32[4]", true, "repeat 1:"));
  EXPECT_EQ(Brief(verdict), "ok");
  ASSERT_EQ(verdict.hazards.size(), 1U);
  EXPECT_EQ(verdict.hazards[0].cause, Cause::kDeadlock);
}

TEST(Sends, SmallOnesDeadlockUnderTheRendezvousRule) {
  EXPECT_EQ(Brief(SendFirst("f32[4]", true, "repeat 1:") + "sends rendezvous"), "hang deadlock []");
}

TEST(Sends, TheFirstToAPeerBlocksWhateverItsSize) {
  EXPECT_EQ(Brief(SendFirst("f32[4]", false, "repeat 1:")), "hang deadlock []");
}

TEST(Sends, APipelinePasses) {
  const Verdict verdict = Judge(R"(ranks 3
rank 0:
  repeat 3:
    send f32[4096,4096] to=1
    recv f32[8] from=1
  sync
rank 1:
  repeat 3:
    recv f32[4096,4096] from=0
    send f32[8] to=2
    recv f32[8] from=2
    send f32[8] to=0
  sync
rank 2:
  repeat 3:
    recv f32[8] from=1
    send f32[8] to=1
  sync)");
  EXPECT_EQ(Brief(verdict), "ok");
  EXPECT_TRUE(verdict.hazards.empty());
}

}  // namespace
}  // namespace ranktape
