// Who waits for whom in NCCL. These cases need two GPUs.

#include "tests/gpu/harness.h"

namespace ranktape::conformance {
namespace {

TEST(Init, BlocksUntilAllRanksJoin) {
  REQUIRE_GPUS(2);
  ncclUniqueId id;
  EXPECT_OK(ncclGetUniqueId(&id));
  const auto rank = [&](int index) {
    return [&id, index] {
      ncclComm_t comm = nullptr;
      EXPECT_OK(cudaSetDevice(index));
      const ncclResult_t result = ncclCommInitRank(&comm, 2, id, index);
      EXPECT_OK(ncclCommDestroy(comm));
      return result;
    };
  };
  HostCall first(rank(0));
  EXPECT_TRUE(first.Blocks());
  HostCall second(rank(1));
  EXPECT_OK(first.Result());
  EXPECT_OK(second.Result());
}

TEST(Init, NonBlockingIsInProgressUntilAllRanksJoin) {
  REQUIRE_GPUS(2);
  ncclUniqueId id;
  EXPECT_OK(ncclGetUniqueId(&id));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t comms[2] = {};
  const auto state = [&](int rank) {
    ncclResult_t result = ncclInternalError;
    EXPECT_OK(ncclCommGetAsyncError(comms[rank], &result));
    return result;
  };
  EXPECT_OK(cudaSetDevice(1));
  EXPECT_EQ(ncclCommInitRankConfig(&comms[1], 2, id, 1, &config), ncclInProgress);
  EXPECT_EQ(state(1), ncclInProgress);
  EXPECT_OK(cudaSetDevice(0));
  const ncclResult_t last = ncclCommInitRankConfig(&comms[0], 2, id, 0, &config);
  EXPECT_TRUE(last == ncclInProgress || last == ncclSuccess);
  EXPECT_TRUE(Eventually([&] { return state(0) == ncclSuccess && state(1) == ncclSuccess; }));
  for (ncclComm_t comm : comms) EXPECT_OK(ncclCommAbort(comm));
}

TEST_F(TwoRanks, FirstCollectiveBlocksTheHost) {
  HostCall first([&] { return AllReduce(0); });
  EXPECT_TRUE(first.Blocks());
  EXPECT_OK(AllReduce(1));
  EXPECT_OK(first.Result());
  EXPECT_EQ(First(0), 3);
}

TEST_F(TwoRanks, FirstSendInEachDirectionBlocksTheHost) {
  WarmUp();
  HostCall back([&] { return ncclSend(data(1), 1, ncclInt32, 0, comm(1), stream(1)); });
  EXPECT_TRUE(back.Blocks());
  EXPECT_OK(ncclRecv(data(0), 1, ncclInt32, 1, comm(0), stream(0)));
  EXPECT_OK(back.Result());
  EXPECT_TRUE(Finishes(stream(0)));
}

TEST_F(TwoRanks, WarmCollectiveBlocksOnlyTheStream) {
  WarmUp();
  EXPECT_OK(AllReduce(0));
  EXPECT_TRUE(StaysBusy(stream(0)));
  EXPECT_OK(AllReduce(1));
  EXPECT_EQ(First(0), 6);
}

TEST_F(TwoRanks, SmallSendFinishesWithoutItsReceiver) {
  WarmUp();
  EXPECT_OK(Send());
  EXPECT_TRUE(Finishes(stream(0)));
  EXPECT_OK(Receive());
  EXPECT_TRUE(Finishes(stream(1)));
}

TEST_F(TwoRanks, CallsOnOneCommunicatorRunInIssueOrder) {
  WarmUp();
  const OwnedStream other;
  EXPECT_OK(AllReduce(0));
  EXPECT_OK(ncclSend(data(0), 1, ncclInt32, 1, comm(0), other));
  EXPECT_TRUE(StaysBusy(other));
  EXPECT_OK(AllReduce(1));
  EXPECT_OK(Receive());
  EXPECT_TRUE(Finishes(other));
  EXPECT_EQ(First(1), 6);
}

TEST_F(TwoRanks, EmptyCollectiveIsDropped) {
  WarmUp();
  EXPECT_OK(AllReduce(0, 0));
  EXPECT_TRUE(Finishes(stream(0)));
  EXPECT_OK(AllReduce(0));
  EXPECT_OK(AllReduce(1));
  EXPECT_EQ(First(1), 6);
}

TEST_F(TwoRanks, DifferentReductionsComplete) {
  WarmUp();
  EXPECT_OK(AllReduce(0, 1, ncclSum));
  EXPECT_OK(AllReduce(1, 1, ncclMax));
  EXPECT_TRUE(Finishes(stream(0)));
  EXPECT_TRUE(Finishes(stream(1)));
}

TEST_F(TwoRanks, AbortReleasesAStuckStream) {
  WarmUp();
  EXPECT_OK(AllReduce(0));
  EXPECT_TRUE(StaysBusy(stream(0)));
  ncclResult_t state = ncclInternalError;
  EXPECT_OK(ncclCommGetAsyncError(comm(0), &state));
  EXPECT_OK(state) << "a missing peer is no error";
  Abort(0);
  EXPECT_TRUE(Finishes(stream(0)));
}

}  // namespace
}  // namespace ranktape::conformance
