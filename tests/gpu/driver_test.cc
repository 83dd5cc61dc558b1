// The rules of the CUDA driver that the simulator assumes, and the answers that the recorder relies
// on. The functions are looked up, so the program links without a driver.

#include <cuda.h>

#include "tests/gpu/harness.h"

// For a function whose signature has not changed since CUDA 12.0.
#define DRIVER(name) reinterpret_cast<decltype(&name)>(Find(#name, 12000))

namespace ranktape::conformance {
namespace {

void* Find(const char* name, unsigned version, unsigned flags = cudaEnableLegacyStream) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, version, flags, nullptr);
  return function;
}

class Driver : public testing::Test {
 protected:
  static constexpr CUmemAllocationProp kHere = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};

  void SetUp() override {
    ASSERT_GT(GpuCount(), 0) << "no GPU was found";
    EXPECT_OK(cudaSetDevice(0));
    cudaGetLastError();
    if (Find("cuInit", 2000) == nullptr)
      GTEST_SKIP() << "the runtime was linked in without a driver";
    EXPECT_OK(
        DRIVER(cuMemGetAllocationGranularity)(&granule_, &kHere, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  }

  static size_t FreeBytes() {
    size_t free = 0;
    size_t total = 0;
    EXPECT_OK(cudaMemGetInfo(&free, &total));
    return free;
  }

  // Returns the handle.
  static CUmemGenericAllocationHandle MapNew(CUdeviceptr address, size_t bytes) {
    CUmemGenericAllocationHandle handle = 0;
    EXPECT_OK(DRIVER(cuMemCreate)(&handle, bytes, &kHere, 0));
    Map(address, bytes, handle);
    return handle;
  }

  static void Map(CUdeviceptr address, size_t bytes, CUmemGenericAllocationHandle handle) {
    const CUmemAccessDesc access = {kHere.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    EXPECT_OK(DRIVER(cuMemMap)(address, bytes, 0, handle, 0));
    EXPECT_OK(DRIVER(cuMemSetAccess)(address, bytes, &access, 1));
  }

  size_t granule() const { return granule_; }

 private:
  size_t granule_ = 0;
};

TEST_F(Driver, VersionAndFlagsPickTheFunction) {
  EXPECT_EQ(Find("cuMemAlloc", 3020), Find("cuMemAlloc", 12000));
  EXPECT_EQ(Find("cuMemAlloc", 12000, cudaEnablePerThreadDefaultStream), Find("cuMemAlloc", 12000));
  EXPECT_NE(Find("cuGetProcAddress", 11030), Find("cuGetProcAddress", 12000));
  EXPECT_NE(Find("cuStreamQuery", 12000, cudaEnablePerThreadDefaultStream),
            Find("cuStreamQuery", 12000));
}

TEST_F(Driver, AFailureIsNotTheRuntimesLastError) {
  CUdeviceptr address = 0;
  EXPECT_EQ(DRIVER(cuMemAlloc)(&address, FreeBytes() + (size_t{1} << 30)),
            CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cudaGetLastError());
}

TEST_F(Driver, MappingsAdjoinAndShareTheirBlock) {
  CUdeviceptr range = 0;
  EXPECT_OK(DRIVER(cuMemAddressReserve)(&range, 3 * granule(), 0, 0, 0));
  const auto first = MapNew(range, granule());
  const auto second = MapNew(range + granule(), granule());
  Map(range + 2 * granule(), granule(), second);
  const int across[] = {1, 2};
  int seen = 0;
  EXPECT_OK(DRIVER(cuMemcpyHtoD)(range + granule() - 4, across, sizeof across));
  EXPECT_OK(DRIVER(cuMemcpyDtoH)(&seen, range + 2 * granule(), sizeof seen));
  EXPECT_EQ(seen, 2);
  EXPECT_OK(DRIVER(cuMemUnmap)(range, 3 * granule()));
  for (const auto handle : {first, second}) EXPECT_OK(DRIVER(cuMemRelease)(handle));
  EXPECT_OK(DRIVER(cuMemAddressFree)(range, 3 * granule()));
}

TEST_F(Driver, ABlockTakesMemoryUntilItIsReleasedAndUnmapped) {
  const size_t most = FreeBytes() / 3 * 2 / granule() * granule();
  CUdeviceptr range = 0;
  CUmemGenericAllocationHandle second = 0;
  EXPECT_OK(DRIVER(cuMemAddressReserve)(&range, most, 0, 0, 0));
  EXPECT_GT(FreeBytes(), most);
  EXPECT_OK(DRIVER(cuMemRelease)(MapNew(range, most)));
  EXPECT_EQ(DRIVER(cuMemCreate)(&second, most, &kHere, 0), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(DRIVER(cuMemUnmap)(range, most));
  EXPECT_OK(DRIVER(cuMemCreate)(&second, most, &kHere, 0));
  EXPECT_OK(DRIVER(cuMemRelease)(second));
  EXPECT_OK(DRIVER(cuMemAddressFree)(range, most));
}

// These are the recorder's own calls.
TEST_F(Driver, QuestionsNeitherWaitNorDisturbACapture) {
  const Buffer<int> buffer(1, 0);
  const OwnedStream held;
  const OwnedStream stream(cudaStreamDefault);
  const Gate gate(held);
  const auto type_of = [](const void* pointer) {
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void* value = &type;
    EXPECT_OK(
        DRIVER(cuPointerGetAttributes)(1, &name, &value, reinterpret_cast<CUdeviceptr>(pointer)));
    return type;
  };
  using Describe = CUresult (*)(CUstream, CUstreamCaptureStatus*, cuuint64_t*);
  const auto describe = reinterpret_cast<Describe>(Find("cuStreamGetCaptureInfo", 10010));
  CUdevice device = -1;
  size_t total = 0;
  CUstreamCaptureStatus status{};
  cuuint64_t number = 0;
  cudaGraph_t graph = nullptr;

  EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT_OK(DRIVER(cuCtxGetDevice)(&device));
  EXPECT_OK(DRIVER(cuDeviceTotalMem)(&total, device));
  EXPECT_EQ(type_of(buffer.get()), CU_MEMORYTYPE_DEVICE);
  EXPECT_EQ(type_of(&total), 0U);
  EXPECT_OK(describe(held, &status, &number));
  EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_NONE);
  EXPECT_OK(describe(stream, &status, &number));
  EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  EXPECT_OK(cudaStreamEndCapture(stream, &graph));

  EXPECT_OK(cudaGraphDestroy(graph));
  EXPECT_OK(cudaGetLastError());
  EXPECT_GE(total, FreeBytes());
}

}  // namespace
}  // namespace ranktape::conformance
