// Which CUDA calls wait for a collective that is stuck on another stream.

#include <atomic>
#include <cstdlib>

#include "replayer/worker/pace_kernel.h"
#include "tests/gpu/driver.h"
#include "tests/gpu/pair.h"

namespace ranktape::conformance {
namespace {

// Enough for an allocation not to be a part of a block that the driver keeps.
constexpr size_t kBytes = 8 << 20;

class Stuck : public WarmPair {
 protected:
  // Only rank 0 makes the call. It makes no other meanwhile, as the driver may hold a lock.
  void SeeBehind(std::string_view what, std::string_view rule, const Call& call) const {
    if (!Leads()) Meet();
    EXPECT_OK(AllReduce());
    if (Leads()) {
      const HostCall host(call);
      See(what, host, rule);
      if (launches > 0) Note("accepted", std::to_string(launches));
      Meet();
      EXPECT_EQ(host.Fate(kReturns), kReturns) << "once the collective has ended";
    }
    Synchronize();
  }

  void* memory = nullptr;
  std::atomic<int> launches = 0;
};

TEST_F(Stuck, FreeWaits) {
  EXPECT_OK(cudaMalloc(&memory, kBytes));
  SeeBehind("cudaFree", kBlocks, [this] { return cudaFree(memory); });
}

TEST_F(Stuck, FreeHostWaits) {
  EXPECT_OK(cudaMallocHost(&memory, kBytes));
  SeeBehind("cudaFreeHost", kBlocks, [this] { return cudaFreeHost(memory); });
}

TEST_F(Stuck, UnregisterWaits) {
  memory = std::aligned_alloc(4096, kBytes);
  EXPECT_OK(cudaHostRegister(memory, kBytes, 0));
  SeeBehind("cudaHostUnregister", kBlocks, [this] { return cudaHostUnregister(memory); });
}

TEST_F(Stuck, UnmapWaits) {
  REQUIRE_DRIVER();
  CUdeviceptr range = 0;
  if (Leads()) {
    EXPECT_OK(DRIVER(cuMemAddressReserve)(&range, kBytes, 0, 0, 0));
    MapNew(range, kBytes);
  }
  SeeBehind("cuMemUnmap", kBlocks, [range] {
    // A new thread has no context until the runtime gives it one.
    cudaSetDevice(0);
    return DRIVER(cuMemUnmap)(range, kBytes);
  });
}

TEST_F(Stuck, MallocGoesOn) {
  SeeBehind("cudaMalloc", kReturns, [this] { return cudaMalloc(&memory, kBytes); });
}

TEST_F(Stuck, MallocHostGoesOn) {
  SeeBehind("cudaMallocHost", kReturns, [this] { return cudaMallocHost(&memory, kBytes); });
}

TEST_F(Stuck, PoolGoesOn) {
  SeeBehind("cudaMallocAsync and cudaFreeAsync", kReturns, [this] {
    const cudaError_t error = cudaMallocAsync(&memory, kBytes, stream());
    return error != cudaSuccess ? error : cudaFreeAsync(memory, stream());
  });
}

TEST_F(Stuck, FirstLaunchWaits) {
  cudaLibrary_t library = nullptr;
  const OwnedStream other;
  const Buffer<uint64_t> last(1, 0);
  EXPECT_OK(cudaLibraryLoadData(&library, kPaceKernel, nullptr, nullptr, 0, nullptr, nullptr, 0));
  SeeBehind("a kernel's first launch, on another stream", OfSimulator(kBlocks), [&] {
    cudaKernel_t kernel = nullptr;
    uint64_t* at = last.get();
    uint64_t gap = 0;
    void* arguments[] = {&at, &gap};
    if (const cudaError_t error = cudaLibraryGetKernel(&kernel, library, "pace")) return error;
    return cudaLaunchKernel(static_cast<const void*>(kernel), 1, 1, arguments, 0, other);
  });
}

TEST_F(Stuck, LaunchesFillTheQueue) {
  SeeBehind("65,000 launches on its stream", kBlocks, [this] {
    for (; launches < 65'000; ++launches) {
      if (const cudaError_t error = cudaMemsetAsync(data(), 0, 4, stream())) return error;
    }
    return cudaSuccess;
  });
}

}  // namespace
}  // namespace ranktape::conformance
