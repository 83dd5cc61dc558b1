// What the conformance cases share. They use only the public CUDA and NCCL APIs, so the same
// program checks the simulator and real hardware.
#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>
#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)

#define REQUIRE_GPUS(count) \
  if (::ranktape::conformance::GpuCount() < (count)) GTEST_SKIP() << "needs " << (count) << " GPUs"

namespace ranktape::conformance {

inline int GpuCount() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

// Polls `condition` until it holds or a generous deadline passes.
inline bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

// How long a thing that must not happen is watched for. A slow machine can only hide a failure.
inline constexpr std::chrono::milliseconds kWatch{100};

inline bool StaysBusy(cudaStream_t stream) {
  const auto end = std::chrono::steady_clock::now() + kWatch;
  return Eventually([&] {
           return cudaStreamQuery(stream) != cudaErrorNotReady ||
                  std::chrono::steady_clock::now() > end;
         }) &&
         cudaStreamQuery(stream) == cudaErrorNotReady;
}

inline bool Finishes(cudaStream_t stream) {
  return Eventually([&] { return cudaStreamQuery(stream) == cudaSuccess; });
}

// A call made on another thread, to see whether it blocks the host.
class HostCall {
 public:
  explicit HostCall(std::function<int()> call)
      : result_(std::async(std::launch::async, std::move(call))) {}

  bool Blocks() const { return result_.wait_for(kWatch) == std::future_status::timeout; }
  int Result() { return result_.get(); }

 private:
  std::future<int> result_;
};

class OwnedStream {
 public:
  explicit OwnedStream(unsigned flags = cudaStreamNonBlocking) {
    EXPECT_OK(cudaStreamCreateWithFlags(&stream_, flags));
  }
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;
  ~OwnedStream() { cudaStreamDestroy(stream_); }

  operator cudaStream_t() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

// Holds a stream until it is opened or destroyed.
class Gate {
 public:
  explicit Gate(cudaStream_t stream) {
    const auto hold = [](void* data) {
      const std::unique_ptr<std::future<void>> opened(static_cast<std::future<void>*>(data));
      opened->wait();
    };
    EXPECT_OK(cudaLaunchHostFunc(stream, hold, new std::future<void>(opened_.get_future())));
  }

  void Open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
};

template <typename T>
class Buffer {
 public:
  explicit Buffer(const std::vector<T>& values) : count_(values.size()) {
    EXPECT_OK(cudaMalloc(&data_, bytes()));
    EXPECT_OK(cudaMemcpy(data_, values.data(), bytes(), cudaMemcpyHostToDevice));
    EXPECT_OK(cudaStreamSynchronize(nullptr));
  }
  Buffer(size_t count, T value) : Buffer(std::vector<T>(count, value)) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { cudaFree(data_); }

  T* get() const { return static_cast<T*>(data_); }
  size_t bytes() const { return count_ * sizeof(T); }

  std::vector<T> Read(cudaStream_t stream = nullptr) const {
    std::vector<T> values(count_);
    EXPECT_OK(cudaMemcpyAsync(values.data(), data_, bytes(), cudaMemcpyDeviceToHost, stream));
    EXPECT_OK(cudaStreamSynchronize(stream));
    return values;
  }

 private:
  void* data_ = nullptr;
  size_t count_;
};

struct Rank {
  int rank;
  int ranks;
  ncclComm_t comm;
  cudaStream_t stream;
};

// Runs `body` on a thread per rank, each with its own GPU.
inline void OnRanks(int ranks, const std::function<void(const Rank&)>& body) {
  ncclUniqueId id;
  EXPECT_OK(ncclGetUniqueId(&id));
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] {
      EXPECT_OK(cudaSetDevice(rank));
      const OwnedStream stream;
      ncclComm_t comm = nullptr;
      ASSERT_EQ(ncclCommInitRank(&comm, ranks, id, rank), ncclSuccess);
      body({rank, ranks, comm, stream});
      EXPECT_OK(ncclCommDestroy(comm));
    });
  }
}

// Two ranks that the test's own thread drives, for cases about who waits for whom.
class TwoRanks : public testing::Test {
 protected:
  static constexpr size_t kCount = 1 << 20;

  void SetUp() override {
    REQUIRE_GPUS(2);
    ASSERT_EQ(ncclCommInitAll(comms_, 2, nullptr), ncclSuccess);
    for (const int rank : {1, 0}) {
      EXPECT_OK(cudaSetDevice(rank));
      streams_[rank] = std::make_unique<OwnedStream>();
      buffers_[rank] = std::make_unique<Buffer<int>>(kCount, rank + 1);
    }
  }

  void TearDown() override {
    // Together, since NCCL may make one abort wait for the other.
    const std::jthread other([&] { Abort(1); });
    Abort(0);
  }

  void Abort(int rank) { EXPECT_OK(ncclCommAbort(std::exchange(comms_[rank], nullptr))); }
  ncclComm_t comm(int rank) const { return comms_[rank]; }
  cudaStream_t stream(int rank) const { return *streams_[rank]; }
  int* data(int rank) const { return buffers_[rank]->get(); }
  int First(int rank) const { return buffers_[rank]->Read(stream(rank))[0]; }

  ncclResult_t AllReduce(int rank, size_t count = 1, ncclRedOp_t op = ncclSum,
                         ncclDataType_t type = ncclInt32) const {
    return ncclAllReduce(data(rank), data(rank), count, type, op, comm(rank), stream(rank));
  }
  ncclResult_t Send(size_t count = 1) const {
    return ncclSend(data(0), count, ncclInt32, 1, comm(0), stream(0));
  }
  ncclResult_t Receive(size_t count = 1) const {
    return ncclRecv(data(1), count, ncclInt32, 0, comm(1), stream(1));
  }

  // Makes the first collective and the first send, after which both ranks hold 3.
  void WarmUp() const {
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(AllReduce(0));
    EXPECT_OK(AllReduce(1));
    EXPECT_OK(ncclGroupEnd());
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(Send());
    EXPECT_OK(Receive());
    EXPECT_OK(ncclGroupEnd());
    EXPECT_EQ(First(0), 3);
    EXPECT_EQ(First(1), 3);
  }

 private:
  ncclComm_t comms_[2] = {};
  std::unique_ptr<OwnedStream> streams_[2];
  std::unique_ptr<Buffer<int>> buffers_[2];
};

}  // namespace ranktape::conformance
