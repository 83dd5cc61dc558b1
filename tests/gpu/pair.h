// Fixtures for cases with a process for each rank. Every rank runs the whole body.
#pragma once

#include <algorithm>
#include <optional>

#include "tests/gpu/harness.h"

// Skips unless both the headers and the library are that new.
#define REQUIRE_NCCL(major, minor, patch)                                            \
  if (std::min(LoadedNccl(), NCCL_VERSION_CODE) < NCCL_VERSION(major, minor, patch)) \
  GTEST_SKIP() << "needs NCCL " #major "." #minor "." #patch

namespace ranktape::conformance {

inline int LoadedNccl() {
  int version = 0;
  EXPECT_OK(ncclGetVersion(&version));
  return version;
}

inline ncclResult_t StateOf(ncclComm_t comm) {
  ncclResult_t state = ncclInternalError;
  EXPECT_OK(ncclCommGetAsyncError(comm, &state));
  return state;
}

class Ranked : public testing::Test {
 protected:
  void SetUp() override {
    TakeGpu();
    stream_.emplace();
  }
  void TearDown() override { EndRank(); }

  // All ranks call this for a new communicator. A case is of no use without it.
  static ncclComm_t Connect() {
    ncclComm_t comm = nullptr;
    const ncclUniqueId id = NewId();
    EXPECT_OK(ncclCommInitRank(&comm, RankCount(), id, ThisRank()));
    if (HasFailure()) EndRank();
    return comm;
  }

  cudaStream_t stream() const { return *stream_; }

 private:
  std::optional<OwnedStream> stream_;
};

// Two ranks, of which rank 0 usually goes ahead and watches. Its buffer starts with ones, and its
// peer's with twos.
class Pair : public Ranked {
 protected:
  using Call = std::function<int()>;

  // In integers. kLarge is far more than the buffers between two ranks hold, a socket's included.
  static constexpr size_t kSmall = 256;
  static constexpr size_t kLarge = (32 << 20) / sizeof(int);

  void SetUp() override {
    Ranked::SetUp();
    comm_ = Connect();
    EXPECT_OK(cudaMalloc(&data_, kLarge * sizeof(int)));
    Fill(ThisRank() + 1);
    Meet();
  }

  static bool Leads() { return ThisRank() == 0; }
  static int Peer() { return 1 - ThisRank(); }
  ncclComm_t comm() const { return comm_; }
  int* data() const { return static_cast<int*>(data_); }
  // For a call that ends the communicator.
  ncclComm_t TakeComm() { return std::exchange(comm_, nullptr); }

  ncclResult_t AllReduce(size_t count = kSmall, ncclRedOp_t op = ncclSum,
                         ncclDataType_t type = ncclInt32) const {
    return ncclAllReduce(data_, data_, count, type, op, comm_, stream());
  }
  ncclResult_t AllReduceOn(ncclComm_t other, cudaStream_t on) const {
    int* const apart = data() + 2 * kSmall;
    return ncclAllReduce(apart, apart, kSmall, ncclInt32, ncclSum, other, on);
  }
  ncclResult_t Broadcast(int root) const {
    return ncclBcast(data_, kSmall, ncclInt32, root, comm_, stream());
  }
  ncclResult_t Send(size_t count = kSmall) const {
    return ncclSend(data_, count, ncclInt32, Peer(), comm_, stream());
  }
  ncclResult_t Receive(size_t count = kSmall) const {
    return ncclRecv(data_, count, ncclInt32, Peer(), comm_, stream());
  }
  // From rank 0 to rank 1.
  ncclResult_t Transfer(size_t count = kSmall) const {
    return Leads() ? Send(count) : Receive(count);
  }

  void Synchronize() const { EXPECT_OK(cudaStreamSynchronize(stream())); }

  void Fill(int value) const {
    const Ints values(kSmall, value);
    EXPECT_OK(cudaMemcpyAsync(data_, values.data(), kSmall * sizeof(int), cudaMemcpyHostToDevice,
                              stream()));
    Synchronize();
  }

  int First() const {
    int value = 0;
    EXPECT_OK(cudaMemcpyAsync(&value, data_, sizeof value, cudaMemcpyDeviceToHost, stream()));
    Synchronize();
    return value;
  }

  // Both ranks make the call once, so that no later one like it has to connect. NCCL connects for
  // each algorithm, which it picks by kind and size.
  void WarmUp(const Call& call) const {
    EXPECT_OK(call());
    Fill(ThisRank() + 1);
    Meet();
  }

  // `rule` only decides how long to wait.
  std::string FateOfStream(std::string_view rule, cudaStream_t of) const {
    cudaError_t status = cudaErrorNotReady;
    Within(rule.starts_with(kHangs) || rule == kEither ? timing.watch : timing.patience,
           [&] { return (status = cudaStreamQuery(of)) != cudaErrorNotReady; });
    std::string fate = status == cudaSuccess         ? std::string(kCompletes)
                       : status == cudaErrorNotReady ? std::string(kHangs)
                                                     : Error(status);
    const ncclResult_t state = comm_ != nullptr ? StateOf(comm_) : ncclSuccess;
    return state == ncclSuccess ? fate : fate + " with NCCL " + Error(state);
  }

  // Returns whether the work completed.
  bool SeeStream(std::string_view what, std::string_view rule, cudaStream_t of = nullptr) const {
    const std::string fate = FateOfStream(rule, of != nullptr ? of : stream());
    See(what, fate, rule);
    return fate.starts_with(kCompletes);
  }

  // For a call whose peer is gone.
  void SeeAbandoned(std::string_view what) const {
    const std::string told = std::string(kHangs) + " with NCCL " + Error(ncclRemoteError);
    if (Rules()[Rule::kDeadPeer] == Applies::kNo)
      Within(timing.patience, [&] { return StateOf(comm_) != ncclSuccess; });
    SeeStream(what, ByRule(Rule::kDeadPeer, kHangs, told));
  }

  // What becomes of a call of this size that rank 0 makes alone, if it can run so far ahead.
  static std::string_view FateAlone(size_t bytes, const PeerBuffer& buffer) {
    return bytes > buffer.message_bytes ? kHangs : OfSimulator(kCompletes);
  }

  // Rank 0 makes its call alone, and only afterwards does rank 1 make its own.
  static void SeeHostAlone(std::string_view what, std::string_view rule, const Call& call) {
    if (Leads()) {
      const HostCall host(call);
      See(what, host, rule);
      Meet();
      EXPECT_EQ(host.Fate(kReturns), kReturns) << "once its peer has come";
    } else {
      Meet();
      EXPECT_OK(call());
    }
  }

  // Likewise, for a call that only queues work.
  void SeeStreamAlone(std::string_view what, std::string_view rule, const Call& call) const {
    if (!Leads()) Meet();
    EXPECT_OK(call());
    if (Leads()) {
      SeeStream(what, rule);
      Meet();
    }
    EXPECT_EQ(FateOfStream(kCompletes, stream()), kCompletes) << "once both have come";
    Meet();
  }

 private:
  ncclComm_t comm_ = nullptr;
  void* data_ = nullptr;
};

// A pair that has made a small all-reduce, and a send from rank 0.
class WarmPair : public Pair {
 protected:
  void SetUp() override {
    Pair::SetUp();
    WarmUp([this] { return AllReduce(); });
    WarmUp([this] { return Transfer(); });
  }

  // Returns a second communicator, which has made an all-reduce too.
  ncclComm_t ConnectAnother() const {
    ncclComm_t other = Connect();
    WarmUp([&] { return AllReduceOn(other, stream()); });
    return other;
  }
};

}  // namespace ranktape::conformance
