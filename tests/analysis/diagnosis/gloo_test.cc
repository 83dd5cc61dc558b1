// Verdicts on groups that Gloo runs, whose rules differ from NCCL's.

#include <gtest/gtest.h>

#include "analysis/diagnosis/aftermath/timeouts.h"
#include "tests/support/verdicts.h"

namespace ranktape {
namespace {

std::string Pair(const std::string& backend, const std::string& zero, const std::string& one) {
  return "ranks 2\ngroup g 0-1 " + backend + "\nrank 0:\n" + zero + "rank 1:\n" + one;
}

std::string Message(const std::string& verb, int peer, const std::string& rest) {
  return "  " + verb + " f32[4] group=g peer=" + std::to_string(peer) + " " + rest + "\n";
}

TEST(Gloo, ASmallSendWaitsForItsReceiver) {
  const auto program = [](int peer) {
    return Message("send", peer, "stream=a") + "  sync stream=a\n" + Message("recv", peer, "");
  };
  EXPECT_EQ(Brief(Pair("gloo", program(1), program(0))), "hang deadlock []");
}

TEST(Gloo, APeerThatFailsJustBeforeATimeoutIsRecordedIsItsVictim) {
  const auto program = [](int peer) {
    return Message("send", peer, "stream=a") + "  sync stream=a\n";
  };
  History history{.job = ParseText(Pair("gloo", program(1), program(0)), "tape").value()};
  for (Rank rank = 0; rank < 2; ++rank) {
    Program& own = history.job.programs[rank];
    const uint64_t failed = 10 * kSecond - rank * (10 * kMillisecond);
    own.actions.Edit(own.actions.size() - 1, [&](Action& sync) {
      sync.flags |= kGloo;
      sync.start = kSecond;
      sync.end = failed;
      sync.set_failure(rank == 0 ? GlooFailure::kTimeout : GlooFailure::kPeerLost);
    });
    own.end = {.code = 1, .time = failed + kMillisecond};
    own.process = rank + 1;
  }
  CutWhereRanksGaveUp(history);
  EXPECT_EQ(Brief(VerdictOf(history)), "hang deadlock []");
}

TEST(Gloo, MessagesAreUnderWayAtOnceWithoutABatch) {
  const auto program = [](int peer) {
    return Message("recv", peer, "stream=a") + Message("send", peer, "stream=b") +
           "  sync stream=a\n  sync stream=b\n";
  };
  EXPECT_EQ(Brief(Pair("gloo", program(1), program(0))), "ok");
  EXPECT_EQ(Brief(Pair("", program(1), program(0))), "hang deadlock []");
}

TEST(Gloo, MessagesPairByTag) {
  const std::string sends =
      "  send f32[4] group=g peer=1 tag=1 stream=a\n"
      "  send f32[9] group=g peer=1 tag=2 stream=b\n";
  const std::string receives =
      "  recv f32[9] group=g peer=0 tag=2\n"
      "  recv f32[4] group=g peer=0 tag=1\n  sync stream=default\n";
  EXPECT_EQ(Brief(Pair("gloo", sends, receives)), "ok");
}

TEST(Gloo, ADeviceSyncDoesNotWaitForIt) {
  const std::string on_host = "  all_reduce f32[4] group=g stream=a\n";
  const std::string on_device = "  all_reduce f32[4]\n  sync\n";
  EXPECT_EQ(Brief(Pair("gloo", on_host + on_device, on_device + on_host)), "ok");
  EXPECT_EQ(Brief(Pair("", on_host + on_device, on_device + on_host)), "hang deadlock []");
}

TEST(Omitted, CountsTowardsFaultsAndProgress) {
  const Verdict verdict = Judge(
      "ranks 2\nrank 0-1:\n  omitted 1000 steps\n  omitted 3000 calls\n  repeat 5:\n"
      "    barrier\n    step\n",
      {"kill rank=1 call=3002"});
  EXPECT_EQ(Brief(verdict), "hang rank-death [1]");
  EXPECT_EQ(verdict.step, 1002U);
  EXPECT_EQ(verdict.progress.at(0).calls, 3003U);
  EXPECT_EQ(verdict.progress.at(0).completed, 3002U);
}

TEST(Threads, OneThatDiedExplainsAStall) {
  EXPECT_EQ(
      Brief("ranks 2\nrank 0:\n  barrier\nrank 1:\n  thread_dies KeyError site=a.py:3\n  stall\n"),
      "hang exception [1] a.py:3");
}

TEST(Text, NewerWordsPrintAsTheyAreRead) {
  const std::string text =
      "ranks 2\ngroup world 0-1 gloo\ngroup pair 0-1\nrank 0-1:\n  init\n  init group=pair\n"
      "  omitted 5 steps\n  omitted 7 calls\n  send f32[4] peer=1 tag=3 stream=w1\n"
      "  all_reduce f32[4] group=pair graph\n  state fc.weight \"f32[8,4]\" loaded site=a.py:1\n"
      "  link /a /b symbolic\n  open /b read\n  read /b 1KiB mapped\n  thread_dies KeyError\n"
      "  alloc m1 2MiB segment pooled\n  exit 0 site=a.py:9\n";
  EXPECT_EQ(PrintText(ParseText(text, "tape").value()), text);
}

}  // namespace
}  // namespace ranktape
