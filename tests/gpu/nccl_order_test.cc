// Which of NCCL's queued work waits for which, once the ranks are connected.

#include "tests/gpu/pair.h"

namespace ranktape::conformance {
namespace {

class Sends : public WarmPair {
 protected:
  void SeeSendAlone(size_t bytes) const {
    const std::string size = bytes < 1024 ? std::to_string(bytes) + " bytes"  //
                                          : std::to_string(bytes >> 10) + " KiB";
    SeeStreamAlone(size, FateAlone(bytes, Rules().ForSends()),
                   [=, this] { return Transfer(bytes / sizeof(int)); });
  }
};

TEST_F(Sends, SmallOneFinishesAlone) {
  for (const size_t bytes : {4, 16 << 10, 128 << 10, 512 << 10}) SeeSendAlone(bytes);
  EXPECT_EQ(First(), 1);
}

TEST_F(Sends, LargeOneMayWait) {
  for (const size_t bytes : {513 << 10, 2 << 20, 8 << 20, 32 << 20}) SeeSendAlone(bytes);
}

TEST_F(Sends, NinthWaits) {
  constexpr int kMost = 64;
  for (const size_t bytes : {1 << 10, 512 << 10}) {
    const size_t count = bytes / sizeof(int);
    const PeerBuffer buffer = Rules().Simulated().ForSends();
    const int slots =
        static_cast<int>(std::min<uint64_t>(buffer.messages, buffer.total_bytes / bytes));
    int issued = 0;
    if (Leads()) {
      bool finished = true;
      while (finished && issued < kMost) {
        EXPECT_OK(Send(count));
        finished = FateOfStream(++issued <= slots ? OfSimulator(kCompletes) : kHangs, stream()) ==
                   kCompletes;
      }
      See("sends of " + std::to_string(bytes >> 10) + " KiB that finish alone",
          finished ? "all " + std::to_string(kMost) : std::to_string(issued - 1),
          OfSimulator(std::to_string(slots)));
    }
    Meet();
    for (; issued < kMost; ++issued) EXPECT_OK(Transfer(count));
    Synchronize();
    Meet();
  }
}

TEST_F(Sends, EmptyOneMustBeMatched) {
  if (Leads()) return;
  EXPECT_OK(Receive(0));
  SeeStream("an empty receive", kHangs);
}

TEST_F(Sends, KeepTheirOrderAcrossCollectives) {
  if (Leads()) {
    for (const int value : {10, 20}) {
      Fill(value);
      EXPECT_OK(Send());
    }
  }
  EXPECT_OK(AllReduceOn(comm(), stream()));
  if (!SeeStream("an all-reduce between the sends and their receives", kCompletes)) return;
  if (Leads()) return;
  for (const int value : {10, 20}) {
    EXPECT_OK(Receive());
    EXPECT_EQ(First(), value);
  }
}

using Order = WarmPair;

TEST_F(Order, OnlyTheStreamWaits) {
  SeeStreamAlone("a later all-reduce", kHangs, [this] { return AllReduce(); });
  EXPECT_EQ(First(), 3);
}

TEST_F(Order, RootMayFinishAlone) {
  const Call broadcast = [this] { return Broadcast(0); };
  const Call reduce = [this] {
    return ncclReduce(data(), data(), kSmall, ncclInt32, ncclSum, 1, comm(), stream());
  };
  WarmUp(broadcast);
  WarmUp(reduce);
  SeeStreamAlone("a small broadcast's root", ByRule(Rule::kRoots, kHangs, kCompletes), broadcast);
  SeeStreamAlone("a small reduce's other rank", ByRule(Rule::kRoots, kHangs, kCompletes), reduce);
}

TEST_F(Order, EmptyCollectiveIsDropped) {
  if (Leads()) {
    EXPECT_OK(AllReduce(0));
    SeeStream("an empty all-reduce alone", kCompletes);
  }
  EXPECT_OK(AllReduce());
  EXPECT_EQ(First(), 3);
}

TEST_F(Order, CommunicatorOrdersItsStreams) {
  const OwnedStream other;
  if (!Leads()) Meet();
  EXPECT_OK(AllReduce());
  EXPECT_OK(Leads() ? ncclSend(data(), kSmall, ncclInt32, 1, comm(), other) : Receive());
  if (Leads()) {
    SeeStream("a small send on another stream than a stuck all-reduce", kHangs, other);
    Meet();
  }
  EXPECT_TRUE(Finishes(other));
  EXPECT_EQ(First(), 3);
}

TEST_F(Order, GroupRunsCollectivesFirst) {
  for (const bool receive_first : {false, true}) {
    if (Leads()) {
      EXPECT_OK(ncclGroupStart());
      EXPECT_OK(Send());
      EXPECT_OK(AllReduceOn(comm(), stream()));
      EXPECT_OK(ncclGroupEnd());
    } else if (receive_first) {
      EXPECT_OK(Receive());
      SeeStream("the receive alone", kHangs);
    } else {
      EXPECT_OK(AllReduceOn(comm(), stream()));
      EXPECT_OK(Receive());
      SeeStream("the all-reduce and then the receive", kCompletes);
    }
    Meet();
  }
}

TEST_F(Order, CommunicatorsRunSideBySide) {
  ncclComm_t second = ConnectAnother();
  const OwnedStream other;
  if (Leads()) {
    EXPECT_OK(AllReduce());
  }
  EXPECT_OK(AllReduceOn(second, other));
  SeeStream("beside another's stuck call", ByRule(Rule::kOrder, kHangs, kCompletes), other);
}

// NCCL orders a group's communicators by their hashes, so each takes a turn at being waited for.
TEST_F(Order, GroupedCommunicatorsRunSideBySide) {
  ncclComm_t second = ConnectAnother();
  const Call calls[] = {[&] { return AllReduce(); }, [&] { return AllReduceOn(second, stream()); }};
  for (const int first : {0, 1}) {
    if (Leads()) {
      EXPECT_OK(ncclGroupStart());
      for (const Call& call : calls) EXPECT_OK(call());
      EXPECT_OK(ncclGroupEnd());
    } else {
      EXPECT_OK(calls[first]());
      EXPECT_OK(calls[1 - first]());
    }
    if (!SeeStream(first == 0 ? "met in the group's order" : "in the other", kCompletes)) return;
  }
}

TEST_F(Order, CrossedCommunicatorsOnOneStreamHang) {
  ncclComm_t second = ConnectAnother();
  EXPECT_OK(AllReduceOn(Leads() ? comm() : second, stream()));
  EXPECT_OK(AllReduceOn(Leads() ? second : comm(), stream()));
  Meet();
  SeeStream("both calls", kHangs);
}

class Captured : public Pair {
 protected:
  int Capture() {
    graph.emplace(stream(), [this] { EXPECT_OK(AllReduce()); });
    return 0;
  }

  std::optional<CapturedGraph> graph;
};

TEST_F(Captured, FirstUseConnects) {
  SeeHostAlone("capturing a first all-reduce", ByRule(Rule::kFirstUse, kBlocks, kReturns),
               [this] { return Capture(); });
}

TEST_F(Captured, EachLaunchCallsAgain) {
  WarmUp([this] { return AllReduce(); });
  Capture();
  EXPECT_EQ(First(), ThisRank() + 1);
  for (const int sum : {3, 6}) {
    SeeStreamAlone("a launch alone", kHangs, [this] {
      graph->Launch(stream());
      return 0;
    });
    EXPECT_EQ(First(), sum);
  }
}

// Rank 0's graph has a branch for each of two communicators. Rank 1 has a graph for each, and
// launches them on one stream in both orders.
TEST_F(Captured, BranchesRunSideBySide) {
  ncclComm_t second = Connect();
  const OwnedStream side;
  WarmUp([&] { return AllReduce(); });
  WarmUp([&] { return AllReduceOn(second, stream()); });
  std::optional<CapturedGraph> other;
  if (Leads()) {
    cudaEvent_t event = nullptr;
    EXPECT_OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    const auto follow = [&](cudaStream_t later, cudaStream_t earlier) {
      EXPECT_OK(cudaEventRecord(event, earlier));
      EXPECT_OK(cudaStreamWaitEvent(later, event, 0));
    };
    graph.emplace(stream(), [&] {
      follow(side, stream());
      EXPECT_OK(AllReduce());
      EXPECT_OK(AllReduceOn(second, side));
      follow(stream(), side);
    });
  } else {
    Capture();
    other.emplace(stream(), [&] { EXPECT_OK(AllReduceOn(second, stream())); });
  }
  for (const bool reversed : {false, true}) {
    if (other && reversed) other->Launch(stream());
    graph->Launch(stream());
    if (other && !reversed) other->Launch(stream());
    if (!SeeStream(reversed ? "in the other" : "met in the captured order", kCompletes)) EndRank();
  }
}

// NCCL's source waits here, in commDestroySync. The simulator and the model do not.
TEST_F(Captured, DestroyIgnoresTheGraph) {
  WarmUp([this] { return AllReduce(); });
  Capture();
  Meet();
  See("destroy while the graph lives", HostCall([c = TakeComm()] { return ncclCommDestroy(c); }),
      kReturns);
}

}  // namespace
}  // namespace ranktape::conformance
