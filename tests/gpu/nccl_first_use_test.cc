// Where NCCL makes the host wait for its peers.

#include "tests/gpu/pair.h"

namespace ranktape::conformance {
namespace {

using Control = Pair;

// If this fails, the ranks cannot work together here, and other cases would say nothing of NCCL.
TEST_F(Control, TwoRanksReduceAndSend) {
  EXPECT_OK(AllReduce());
  See("1 + 2", std::to_string(First()), "3");
  Fill(10 + ThisRank());
  EXPECT_OK(Transfer(kLarge));
  EXPECT_EQ(First(), 10);
  Meet();
  EXPECT_OK(ncclCommDestroy(TakeComm()));
}

class FirstUse : public Pair {
 protected:
  // Makes `call` on the non-blocking `made`, first on rank 0 alone.
  void SeeInProgress(std::string_view what, const Call& call) const {
    const auto settled = [&] { return StateOf(made) != ncclInProgress; };
    if (!Leads()) Meet();
    const int result = call();
    ASSERT_TRUE(result == ncclSuccess || result == ncclInProgress) << what << ": " << Error(result);
    if (Leads()) {
      See(what, Within(timing.watch, settled) ? FateOfCall(StateOf(made)) : "in progress",
          "in progress");
      Meet();
    }
    EXPECT_TRUE(Within(timing.patience, settled));
    EXPECT_OK(StateOf(made));
  }

  ncclComm_t made = nullptr;
};

TEST_F(FirstUse, InitBlocks) {
  SeeHostAlone("init", kBlocks,
               [this, id = NewId()] { return ncclCommInitRank(&made, 2, id, ThisRank()); });
}

TEST_F(FirstUse, SplitBlocks) {
  SeeHostAlone("a split into a group of one", kBlocks,
               [this] { return ncclCommSplit(comm(), ThisRank(), 0, &made, nullptr); });
}

TEST_F(FirstUse, WindowBlocks) {
  REQUIRE_NCCL(2, 27, 0);
  constexpr size_t kBytes = 2 << 20;
  void* memory = nullptr;
  EXPECT_OK(ncclMemAlloc(&memory, kBytes));
  SeeHostAlone("registration", kBlocks, [this, memory] {
    ncclWindow_t window = nullptr;
    return ncclCommWindowRegister(comm(), memory, kBytes, &window, NCCL_WIN_COLL_SYMMETRIC);
  });
}

TEST_F(FirstUse, CollectiveBlocks) {
  SeeHostAlone("the first all-reduce", ByRule(Rule::kFirstUse, kBlocks, kReturns),
               [this] { return AllReduce(); });
  EXPECT_EQ(First(), 3);
}

TEST_F(FirstUse, NewSizeOrKindDoesNot) {
  WarmUp([this] { return AllReduce(); });
  SeeHostAlone("a first large all-reduce", OfSimulator(kReturns),
               [this] { return AllReduce(kLarge / 4); });
  Synchronize();
  SeeHostAlone("a first broadcast", OfSimulator(kReturns), [this] { return Broadcast(0); });
  Synchronize();
}

TEST_F(FirstUse, EachDirectionBlocks) {
  WarmUp([this] { return AllReduce(); });
  SeeHostAlone("the first send", kBlocks, [this] { return Transfer(); });
  Synchronize();
  SeeHostAlone("the first receive", kBlocks, [this] { return Leads() ? Receive() : Send(); });
  Synchronize();
}

TEST_F(FirstUse, GroupConnectsTogether) {
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(Send());
  EXPECT_OK(ncclRecv(data() + kSmall, kSmall, ncclInt32, Peer(), comm(), stream()));
  EXPECT_OK(ncclGroupEnd());
  SeeStream("a first exchange", kCompletes);
}

TEST_F(FirstUse, NonBlockingIsInProgress) {
  const ncclUniqueId id = NewId();
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  SeeInProgress("init", [&] { return ncclCommInitRankConfig(&made, 2, id, ThisRank(), &config); });
  SeeInProgress("the first all-reduce", [&] { return AllReduceOn(made, stream()); });
  Synchronize();
}

using Shrink = Ranked;

TEST_F(Shrink, WaitsOnlyForSurvivors) {
  REQUIRE_NCCL(2, 27, 0);
  const auto shrink = [comm = Connect()] {
    int excluded = 2;
    ncclComm_t child = nullptr;
    return ncclCommShrink(comm, &excluded, 1, &child, nullptr, NCCL_SHRINK_DEFAULT);
  };
  Meet();
  if (ThisRank() == 0) {
    const HostCall host(shrink);
    See("alone", host, kBlocks);
    Meet();
    See("with the other survivor", host, kReturns);
  } else {
    Meet();
    if (ThisRank() == 1) {
      EXPECT_OK(shrink());
    }
  }
}

}  // namespace
}  // namespace ranktape::conformance
