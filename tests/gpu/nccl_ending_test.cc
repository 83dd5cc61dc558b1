// How communicators and ranks end, and what their peers see of it.

#include <csignal>
#include <cstdlib>

#include "tests/gpu/pair.h"

namespace ranktape::conformance {
namespace {

// Returns on rank 0, once rank 1's process is gone.
void KillRank1() {
  Meet();
  if (ThisRank() == 1) {
    Leave();
    raise(SIGKILL);
  }
  EXPECT_TRUE(Within(timing.patience, [] { return IsGone(1); }));
}

using Death = WarmPair;

TEST_F(Death, LaterCallHangs) {
  KillRank1();
  EXPECT_OK(AllReduce());
  SeeAbandoned("an all-reduce");
}

TEST_F(Death, WaitingCallHangs) {
  if (Leads()) {
    EXPECT_OK(AllReduce());
  }
  KillRank1();
  SeeAbandoned("an all-reduce");
}

TEST_F(Death, CompletedSendArrives) {
  WarmUp([this] { return Leads() ? Receive() : Send(); });
  if (!Leads()) {
    EXPECT_OK(Send());
    Synchronize();
    // On a network, a thread of the host takes the message on from the kernel.
    std::this_thread::sleep_for(timing.watch);
  }
  KillRank1();
  EXPECT_OK(Receive());
  if (SeeStream("the receive", kCompletes)) See("its data", std::to_string(First()), "2");
}

TEST_F(Death, ExitLeavesAStuckStream) {
  if (!Leads()) {
    EXPECT_OK(AllReduce());
    Leave();
    std::exit(0);
  }
  See("its peer's process", Within(timing.patience, [] { return IsGone(1); }) ? "ends" : kHangs,
      "ends");
}

class Teardown : public WarmPair {
 protected:
  void SeeAbort(std::string_view what) {
    See(what, HostCall([c = TakeComm()] { return ncclCommAbort(c); }), kReturns);
  }

  // Rank 0 makes `call` while it is stuck in an all-reduce.
  void SeeRelease(std::string_view what, const Call& call) {
    if (!Leads()) return;
    EXPECT_OK(AllReduce());
    SeeStream("an all-reduce alone", kHangs);
    TakeComm();
    See(what, HostCall(call), kReturns);
    if (SeeStream("then its stream", kCompletes)) Note("first integer", std::to_string(First()));
  }
};

TEST_F(Teardown, AbortReleasesTheStream) {
  SeeRelease("abort", [c = comm()] { return ncclCommAbort(c); });
}

TEST_F(Teardown, RevokeReleasesTheStream) {
  REQUIRE_NCCL(2, 28, 7);
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 7)
  ncclComm_t revoked = comm();
  SeeRelease("revoke", [revoked] { return ncclCommRevoke(revoked, 0); });
  if (!Leads()) return;
  See("a later call", FateOfCall(AllReduceOn(revoked, stream())), Error(ncclInvalidUsage));
#endif
}

TEST_F(Teardown, ShrinkReleasesTheStream) {
  REQUIRE_NCCL(2, 27, 0);
  SeeRelease("an aborting shrink", [c = comm()] {
    int excluded = 1;
    ncclComm_t child = nullptr;
    return ncclCommShrink(c, &excluded, 1, &child, nullptr, NCCL_SHRINK_ABORT);
  });
}

// NCCL's guide calls this unsafe on a blocking communicator, but watchdogs do it.
TEST_F(Teardown, AbortReleasesTheHost) {
  if (!Leads()) return;
  const HostCall first(
      [this, c = comm()] { return ncclRecv(data(), 1, ncclInt32, 1, c, stream()); });
  See("a first receive", first, kBlocks);
  SeeAbort("abort");
  const std::string fate = first.Fate(kReturns);
  See("then the receive", fate.starts_with("error") ? "fails" : fate, "fails");
}

TEST_F(Teardown, AbortLeavesPeersWaiting) {
  if (!Leads()) SeeAbort("abort");
  Meet();
  if (!Leads()) return;
  EXPECT_OK(AllReduce());
  SeeAbandoned("an all-reduce");
}

TEST_F(Teardown, AbortIgnoresOtherCommunicators) {
  ncclComm_t second = ConnectAnother();
  if (!Leads()) return;
  EXPECT_OK(AllReduceOn(second, stream()));
  SeeAbort("abort beside another's stuck call");
}

TEST_F(Teardown, FinalizeWaitsForOwnCalls) {
  if (!Leads()) Meet();
  EXPECT_OK(AllReduce());
  if (!Leads()) return Synchronize();
  const HostCall finalize([this] { return ncclCommFinalize(comm()); });
  See("finalize behind a stuck call", finalize, kBlocks);
  Meet();
  See("once that has ended", finalize, kReturns);
}

TEST_F(Teardown, DestroyMayWaitForPeers) {
  SeeHostAlone("destroy", ByRule(Rule::kDestroy, kBlocks, kReturns),
               [c = TakeComm()] { return ncclCommDestroy(c); });
}

using Sharing = Ranked;

TEST_F(Sharing, DeadProcessGivesMemoryBack) {
  void* memory = nullptr;
  EXPECT_OK(cudaSetDevice(0));
  Meet();
  const size_t most = FreeBytes() / 3 * 2;
  const auto allocate = [&] { return cudaMalloc(&memory, most); };
  Meet();
  if (ThisRank() == 1) {
    EXPECT_OK(allocate());
  }
  Meet();
  if (ThisRank() == 0) {
    See("while a peer holds the memory", FateOfCall(allocate()), Error(cudaErrorMemoryAllocation));
  }
  KillRank1();
  EXPECT_TRUE(Within(timing.patience, [&] { return FreeBytes() > most; }));
  See("after its death", FateOfCall(allocate()), kReturns);
}

using Sticky = Pair;

// It also runs with one rank, for which only a scaled sum launches a kernel.
TEST_F(Sticky, IllegalAddress) {
  int factor = 2;
  ncclRedOp_t op = ncclSum;
  EXPECT_OK(ncclRedOpCreatePreMulSum(&op, &factor, ncclInt32, ncclScalarHostImmediate, comm()));
  WarmUp([&] { return AllReduce(kSmall, op); });
  if (Leads()) {
    const void* nowhere = reinterpret_cast<void*>(0x1000);
    const std::string illegal = Error(cudaErrorIllegalAddress);
    EXPECT_OK(ncclAllReduce(nowhere, data(), kSmall, ncclInt32, op, comm(), stream()));
    TakeComm();
    SeeStream("an all-reduce from no allocation", illegal);
    cudaGetLastError();
    void* memory = nullptr;
    See("then cudaMalloc", FateOfCall(cudaMalloc(&memory, 4)), illegal);
    See("cudaDeviceSynchronize", FateOfCall(cudaDeviceSynchronize()), illegal);
  }
  Meet();
  if (Leads()) return;
  EXPECT_OK(AllReduce(kSmall, op));
  SeeStream("its own", kHangs);
}

}  // namespace
}  // namespace ranktape::conformance
