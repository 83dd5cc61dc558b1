// What the simulator does where NCCL's behaviour is undefined.

#include "tests/gpu/harness.h"

namespace ranktape::conformance {
namespace {

class Undefined : public TwoRanks {
 protected:
  void SetUp() override {
    TwoRanks::SetUp();
    WarmUp();
  }

  bool BothHang() const { return StaysBusy(stream(0)) && StaysBusy(stream(1)); }
};

TEST_F(Undefined, DifferentKindsHang) {
  EXPECT_OK(AllReduce(0));
  EXPECT_OK(ncclBcast(data(1), 1, ncclInt32, 0, comm(1), stream(1)));
  EXPECT_TRUE(BothHang());
}

TEST_F(Undefined, DifferentCountsHang) {
  EXPECT_OK(AllReduce(0, 1));
  EXPECT_OK(AllReduce(1, 2));
  EXPECT_TRUE(BothHang());
}

TEST_F(Undefined, DifferentRootsHang) {
  for (const int rank : {0, 1}) {
    EXPECT_OK(ncclBcast(data(rank), 1, ncclInt32, rank, comm(rank), stream(rank)));
  }
  EXPECT_TRUE(BothHang());
}

TEST_F(Undefined, DifferentTypesOfEqualWidthComplete) {
  EXPECT_OK(AllReduce(0, 1, ncclProd, ncclInt32));
  EXPECT_OK(AllReduce(1, 1, ncclProd, ncclFloat32));
  EXPECT_EQ(First(0), 9);
  EXPECT_EQ(First(1), 0);
}

TEST_F(Undefined, ReceiveOfAnotherSizeHangs) {
  EXPECT_OK(Send(1));
  EXPECT_OK(Receive(2));
  EXPECT_TRUE(Finishes(stream(0)));
  EXPECT_TRUE(StaysBusy(stream(1)));
}

TEST_F(Undefined, EightSendsOf512KiBAreEager) {
  constexpr size_t kLargest = (512 << 10) / sizeof(int);
  for (int i = 0; i < 8; ++i) EXPECT_OK(Send(kLargest));
  EXPECT_TRUE(Finishes(stream(0)));
  EXPECT_OK(Send());
  EXPECT_TRUE(StaysBusy(stream(0)));
  EXPECT_OK(Receive(kLargest));
  EXPECT_TRUE(Finishes(stream(0)));
}

TEST_F(Undefined, LargerSendWaitsForItsReceiver) {
  constexpr size_t kTooLarge = (512 << 10) / sizeof(int) + 1;
  EXPECT_OK(Send(kTooLarge));
  EXPECT_TRUE(StaysBusy(stream(0)));
  EXPECT_OK(Receive(kTooLarge));
  EXPECT_TRUE(Finishes(stream(0)));
}

TEST_F(Undefined, FinalizeWaitsOnlyForTheRanksOwnCalls) {
  EXPECT_OK(AllReduce(0));
  HostCall finalize([&] { return ncclCommFinalize(comm(0)); });
  EXPECT_TRUE(finalize.Blocks());
  EXPECT_OK(AllReduce(1));
  EXPECT_OK(finalize.Result());
}

TEST_F(Undefined, AbortReleasesAHostThatIsConnecting) {
  HostCall first([c = comm(0), this] { return ncclRecv(data(0), 1, ncclInt32, 1, c, stream(0)); });
  EXPECT_TRUE(first.Blocks());
  Abort(0);
  EXPECT_NE(first.Result(), ncclSuccess);
}

}  // namespace
}  // namespace ranktape::conformance
