// Verdicts that depend on the transport, and those that must not.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "analysis/diagnosis/aftermath/held_waits.h"
#include "model/wait_graph.h"
#include "tests/support/verdicts.h"

namespace ranktape {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kNcclPresets[] = {"any", "nvlink", "shm", "infiniband", "sockets"};

std::string Under(const std::string& transport, const std::string& tape) {
  return tape + "transport " + transport + "\n";
}

// Both ranks send before they receive, once they are connected.
std::string Exchange(uint64_t bytes) {
  std::string tape = "ranks 2\n";
  for (const int rank : {0, 1}) {
    const std::string peer = absl::StrCat(" peer=", 1 - rank);
    absl::StrAppend(&tape, "rank ", rank, ":\n  batch:\n    send f32[1]", peer, "\n    recv f32[1]",
                    peer, "\n  send u8[", bytes, "]", peer, " site=t.py:5\n  recv u8[", bytes, "]",
                    peer, "\n  sync\n");
  }
  return tape;
}

constexpr char kTwoGroups[] = R"(ranks 2
group a 0-1
group b 0-1
)";
constexpr char kWarmUp[] = R"(rank 0-1:
  all_reduce f32[4] group=a stream=x
  all_reduce f32[4] group=b stream=y
  sync
)";
constexpr char kCrossedCalls[] = R"(rank 0:
  all_reduce f32[4] group=a stream=x site=t.py:1
  all_reduce f32[4] group=b stream=y site=t.py:2
  sync
rank 1:
  all_reduce f32[4] group=b stream=y site=t.py:2
  all_reduce f32[4] group=a stream=x site=t.py:1
  sync
)";
constexpr char kCrossedDestroys[] = R"(rank 0:
  destroy group=a site=t.py:8
  destroy group=b site=t.py:9
rank 1:
  destroy group=b site=t.py:9
  destroy group=a site=t.py:8
)";

// The job as real GPUs would have left it, had they waited as `machine` does and then been stopped.
History StoodStillOnGpus(const std::string& machine, const std::string& tape) {
  History history = RunModel(ParseText(Under(machine, tape), "tape").value(), {}).history;
  history.job.transport = {};
  history.reenacted = false;
  history.gave_up = true;
  return history;
}

TEST(Transports, AnExchangeThatEveryPresetBuffersIsAHazard) {
  for (const char* preset : kNcclPresets) {
    const Verdict verdict = Judge(Under(preset, Exchange(2 << 20)));
    ASSERT_EQ(Hazards(Under(preset, Exchange(2 << 20))), "deadlock t.py:5") << preset;
    EXPECT_THAT(verdict.hazards[0].what, HasSubstr("work on one node and hang on two"));
  }
  EXPECT_THAT(Judge(Exchange(64)).hazards.at(0).what, Not(HasSubstr("one node")));
}

TEST(Transports, EachHasItsOwnLimitForSends) {
  const std::pair<const char*, uint64_t> limits[] = {
      {"any", 256 << 20},         {"nvlink", 16 << 20}, {"shm", 2 << 20},
      {"infiniband", 2 << 20},    {"sockets", 8 << 20}, {"basic", 512 << 10},
      {"nvlink,eager", 512 << 10}};
  for (const auto& [transport, bytes] : limits) {
    EXPECT_EQ(Brief(Under(transport, Exchange(bytes))), "ok") << transport;
    EXPECT_EQ(Brief(Under(transport, Exchange(bytes + 1))), "hang deadlock []") << transport;
  }
  EXPECT_EQ(Brief(Exchange((512 << 10) + 1) + "sends eager"), "hang deadlock []");
  EXPECT_EQ(Brief(Under("gloo", Exchange(1))), "hang deadlock []");
}

TEST(Transports, CrossedGroupsAreAHazardUntilTheirOrderHolds) {
  const std::string tape = absl::StrCat(kTwoGroups, kWarmUp, kCrossedCalls);
  for (const PresetInfo& preset : kPresets)
    EXPECT_EQ(Hazards(Under(std::string(preset.name), tape)), "deadlock t.py:1") << preset.name;
  EXPECT_EQ(Brief(Under("any,order", tape)), "hang deadlock []");
}

TEST(Transports, CrossedFirstUsesHangOnlyWhereTheyBlock) {
  const std::string tape = absl::StrCat(kTwoGroups, kCrossedCalls);
  EXPECT_EQ(Hazards(Under("any", tape)), "deadlock t.py:1");
  EXPECT_EQ(Brief(tape), "hang deadlock []");
  EXPECT_EQ(Brief(Under("infiniband", tape)), "hang deadlock []");
}

TEST(Transports, CrossedDestroysAreNeverClean) {
  const std::string tape = absl::StrCat(kTwoGroups, kWarmUp, kCrossedDestroys);
  for (const char* preset : {"any", "basic", "infiniband", "sockets"})
    EXPECT_EQ(Hazards(Under(preset, tape)), "deadlock t.py:8") << preset;
  for (const char* preset : {"nvlink", "shm"}) {
    const Verdict verdict = Judge(Under(preset, tape));
    EXPECT_EQ(Brief(verdict), "hang deadlock []") << preset;
    EXPECT_THAT(verdict.fix, HasSubstr("Destroy the groups in one order"));
  }
}

TEST(Transports, ADestroyDoesNotWaitForRanksThatAreGoneOrShareItsProcess) {
  const std::string start = "ranks 2\ntransport nvlink\nrank 0-1:\n  barrier\nrank 0:\n  destroy\n";
  EXPECT_EQ(Hazards(start), "none");
  EXPECT_EQ(Hazards(start + "rank 1:\n  abort\n"), "none");
  EXPECT_EQ(Hazards(start + "  post gone\nrank 1:\n  await gone\n  destroy\nprocess 0-1\n"),
            "none");
}

TEST(Transports, ARankThatLeavesEarlyIsBlamedThoughItsDestroyBlocks) {
  const std::string tape = R"(ranks 3
rank 0-2:
  repeat 3:
    all_reduce f32[8] site=t.py:3
    step
rank 0,2:
  all_reduce f32[8] site=t.py:3
  sync
rank 0-2:
  destroy site=t.py:9
)";
  const std::string expected = Brief(Under("basic", tape));
  EXPECT_THAT(expected, HasSubstr("[1]"));
  for (const char* preset : kNcclPresets) EXPECT_EQ(Brief(Under(preset, tape)), expected) << preset;
}

TEST(Transports, ARootThatRunsAheadIsAHazard) {
  const std::string tape = absl::StrCat(kTwoGroups, kWarmUp, R"(rank 0:
  broadcast f32[4] root=0 group=a site=t.py:1
  sync
  all_reduce f32[4] group=b
rank 1:
  all_reduce f32[4] group=b
  sync
  broadcast f32[4] root=0 group=a site=t.py:1
)");
  for (const char* preset : kNcclPresets)
    EXPECT_EQ(Hazards(Under(preset, tape)), "deadlock t.py:1") << preset;
  EXPECT_EQ(Brief(Under("basic", tape)), "hang deadlock []");
}

TEST(Transports, AnIdleRankBehindAnUnfinishedCallIsNotTheFirst) {
  const std::string tape = R"(ranks 3
group tp 1-2
group pp 0-1
rank 0:
  repeat 2:
    all_reduce f32[4] group=pp
  sync
rank 1:
  all_reduce f32[4] group=pp
  repeat 2:
    all_reduce f32[4] group=tp
  stall site=t.py:1
rank 2:
  all_reduce f32[4] group=tp
  stall site=t.py:2
)";
  for (const PresetInfo& preset : kPresets)
    EXPECT_EQ(Brief(Under(std::string(preset.name), tape)), "hang stall [2] t.py:2") << preset.name;
}

TEST(Transports, OnGpusOnlyWaitsThatAlwaysHoldProveAHang) {
  EXPECT_FALSE(WaitGraph(StoodStillOnGpus("infiniband", Exchange(64 << 20)).job).AnyStuck());
  EXPECT_TRUE(WaitGraph(StoodStillOnGpus("infiniband", Exchange(257 << 20)).job).AnyStuck());
  const std::string crossed = absl::StrCat(kTwoGroups, kWarmUp, kCrossedCalls);
  EXPECT_FALSE(WaitGraph(StoodStillOnGpus("any,order", crossed).job).AnyStuck());
}

TEST(Transports, AJobThatStoodStillShowsWhichRuleHeld) {
  const std::tuple<const char*, std::string, const char*> cases[] = {
      {"infiniband", Exchange(64 << 20), "any,rendezvous"},
      {"any,order", absl::StrCat(kTwoGroups, kWarmUp, kCrossedCalls), "any,order"},
      {"shm", absl::StrCat(kTwoGroups, kCrossedCalls), "any,first-use"},
      {"shm", absl::StrCat(kTwoGroups, kWarmUp, kCrossedDestroys), "any,destroy"}};
  for (const auto& [machine, tape, adopted] : cases) {
    History history = StoodStillOnGpus(machine, tape);
    AdoptRulesThatHeld(history);
    EXPECT_EQ(Name(history.job.transport), adopted);
    const Verdict verdict = VerdictOf(history);
    EXPECT_EQ(Brief(verdict), "hang deadlock []") << adopted;
    EXPECT_EQ(verdict.basis, history.assumed_rule ? Basis::kInferred : Basis::kObserved);
    EXPECT_EQ(Brief(PrintText(history.job)), "hang deadlock []") << adopted;
  }
}

TEST(Transports, TheirTextReadsBack) {
  for (const char* text : {"any", "gloo", "shm,eager", "nvlink,rendezvous,destroy,order"}) {
    const Job job = ParseText(Under(text, "ranks 1\n"), "tape").value();
    EXPECT_EQ(Name(ParseText(PrintText(job), "tape").value().transport), text);
  }
  for (const char* text : {"", "pcie", "nvlink,", "nvlink,fast", "order"})
    EXPECT_FALSE(ParseText(Under(text, "ranks 1\n"), "tape").ok()) << text;
}

}  // namespace
}  // namespace ranktape
