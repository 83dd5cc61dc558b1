// What the conformance cases share. They use only the public CUDA and NCCL APIs, so the same
// program checks the simulator and real hardware.
#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>
#include <nccl.h>

#include <functional>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/gpu/rank.h"
#include "tests/gpu/waiting.h"

#define EXPECT_OK(call) \
  EXPECT_PRED_FORMAT1(Succeeded, (Returned{Beginning(#call), static_cast<int>(call)}))

namespace ranktape::conformance {

using Ints = std::vector<int>;

struct Returned {
  const char* call;
  int code;
};

inline std::string Error(int code) { return "error " + std::to_string(code); }

inline testing::AssertionResult Succeeded(const char*, const Returned& returned) {
  if (returned.code == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << returned.call << ": " << Error(returned.code);
}

// What becomes of a host's call, unless it is an Error.
inline constexpr std::string_view kReturns = "returns";
inline constexpr std::string_view kBlocks = "blocks";
// What becomes of a stream's work, likewise.
inline constexpr std::string_view kCompletes = "completes";
inline constexpr std::string_view kHangs = "hangs";

inline std::string FateOfCall(int code) { return code == 0 ? std::string(kReturns) : Error(code); }

// A call made on another thread, on device 0, to see whether it blocks the host. One that never
// returns is left behind.
class HostCall {
 public:
  explicit HostCall(std::function<int()> call) {
    std::packaged_task<int()> task(std::move(call));
    result_ = task.get_future();
    std::thread(std::move(task)).detach();
  }

  bool Blocks() const { return Outlasts(timing.watch); }
  int Result() const { return result_.get(); }

  // `rule` only decides how long to wait.
  std::string Fate(std::string_view rule) const {
    const bool blocks =
        Outlasts(rule == kBlocks || rule == kEither ? timing.watch : timing.patience);
    return blocks ? std::string(kBlocks) : FateOfCall(Result());
  }

 private:
  bool Outlasts(std::chrono::milliseconds time) const {
    return result_.wait_for(time) == std::future_status::timeout;
  }

  std::shared_future<int> result_;
};

inline void See(std::string_view what, const HostCall& call, std::string_view rule) {
  See(what, call.Fate(rule), rule);
}

inline size_t FreeBytes() {
  size_t free = 0;
  size_t total = 0;
  EXPECT_OK(cudaMemGetInfo(&free, &total));
  return free;
}

// More than a GPU has, whatever other cases free meanwhile.
inline size_t TooManyBytes() {
  size_t free = 0;
  size_t total = 0;
  EXPECT_OK(cudaMemGetInfo(&free, &total));
  return total + (size_t{1} << 30);
}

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

// Captures what `body` gives to the stream.
class CapturedGraph {
 public:
  CapturedGraph(cudaStream_t stream, const std::function<void()>& body) {
    cudaGraph_t graph = nullptr;
    EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    body();
    EXPECT_OK(cudaStreamEndCapture(stream, &graph));
    EXPECT_OK(cudaGraphInstantiateWithFlags(&executable_, graph, 0));
    EXPECT_OK(cudaGraphDestroy(graph));
  }
  CapturedGraph(const CapturedGraph&) = delete;
  CapturedGraph& operator=(const CapturedGraph&) = delete;
  ~CapturedGraph() { cudaGraphExecDestroy(executable_); }

  void Launch(cudaStream_t stream) const { EXPECT_OK(cudaGraphLaunch(executable_, stream)); }

 private:
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace ranktape::conformance
