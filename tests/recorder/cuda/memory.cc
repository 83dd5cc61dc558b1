// Scenes about memory.

#include <nccl.h>

#include <functional>
#include <vector>

#include "tests/recorder/cuda/job.h"

extern "C" {
cudaError_t cudaMallocAsync_ptsz(void**, size_t, cudaStream_t);
decltype(cudaFreeAsync) cudaFreeAsync_ptsz;
decltype(cudaMemcpy) cudaMemcpy_ptds;
}

namespace {

constexpr size_t kBytes = 2 * kMiB;

CUmemAllocationProp On(int device) {
  return {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}

struct Family {
  std::string name;
  std::function<int()> allocate;
  std::function<int()> free;
  bool is_pinned = false;
};

}  // namespace

void AllocateInEveryFamily(bool refused) {
  void* p = nullptr;
  CUdeviceptr d = 0;
  size_t pitch = 0;
  cudaPitchedPtr rows{};
  cudaStream_t stream = nullptr;
  cudaMemPool_t pool = nullptr;
  std::vector<char> own(kBytes);
  const CUmemAllocationProp here = On(1);
  OK(cudaSetDevice(1));
  OK(cudaStreamCreate(&stream));
  OK(cudaDeviceGetDefaultMemPool(&pool, 1));
  const auto free = [&] { return cudaFree(p); };
  const auto free_async = [&] { return cudaFreeAsync(p, stream); };
  const auto free_host = [&] { return cudaFreeHost(p); };
  const auto driver_free = [&] { return cuMemFree(d); };
  const auto driver_free_async = [&] { return cuMemFreeAsync(d, stream); };
  const auto driver_free_host = [&] { return cuMemFreeHost(p); };
  const Family families[] = {
      {"cudaMallocHost", [&] { return cudaMallocHost(&p, kBytes); }, free_host, true},
      {"cudaHostAlloc", [&] { return cudaHostAlloc(&p, kBytes, 0); }, free_host, true},
      {"cudaHostRegister", [&] { return cudaHostRegister(own.data(), kBytes, 0); },
       [&] { return cudaHostUnregister(own.data()); }, true},
      {"cuMemAllocHost", [&] { return cuMemAllocHost(&p, kBytes); }, driver_free_host, true},
      {"cuMemHostAlloc", [&] { return cuMemHostAlloc(&p, kBytes, 0); }, driver_free_host, true},
      {"cuMemHostRegister", [&] { return cuMemHostRegister(own.data(), kBytes, 0); },
       [&] { return cuMemHostUnregister(own.data()); }, true},
      {"cudaMalloc", [&] { return cudaMalloc(&p, kBytes); }, free},
      {"cudaMallocManaged", [&] { return cudaMallocManaged(&p, kBytes, cudaMemAttachGlobal); },
       free},
      {"cudaMallocPitch", [&] { return cudaMallocPitch(&p, &pitch, 1024, 2048); }, free},
      {"cudaMalloc3D",
       [&] {
         return cudaMalloc3D(&rows, {1024, 64, 32});
       },
       [&] { return cudaFree(rows.ptr); }},
      {"cudaMallocAsync", [&] { return cudaMallocAsync(&p, kBytes, stream); }, free_async},
      {"cudaMallocAsync_ptsz", [&] { return cudaMallocAsync_ptsz(&p, kBytes, nullptr); },
       [&] { return cudaFreeAsync_ptsz(p, nullptr); }},
      {"cudaMallocFromPoolAsync", [&] { return cudaMallocFromPoolAsync(&p, kBytes, pool, stream); },
       free_async},
      {"cuMemAlloc", [&] { return cuMemAlloc(&d, kBytes); }, driver_free},
      {"cuMemAllocManaged", [&] { return cuMemAllocManaged(&d, kBytes, CU_MEM_ATTACH_GLOBAL); },
       driver_free},
      {"cuMemAllocPitch", [&] { return cuMemAllocPitch(&d, &pitch, 1024, 2048, 4); }, driver_free},
      {"cuMemAllocAsync", [&] { return cuMemAllocAsync(&d, kBytes, stream); }, driver_free_async},
      {"cuMemAllocFromPoolAsync", [&] { return cuMemAllocFromPoolAsync(&d, kBytes, pool, stream); },
       driver_free_async},
      {"cuMemCreate", [&] { return cuMemCreate(&d, kBytes, &here, 0); },
       [&] { return cuMemRelease(d); }},
      {"ncclMemAlloc", [&] { return ncclMemAlloc(&p, kBytes); }, [&] { return ncclMemFree(p); }}};
  for (const Family& family : families) {
    Part(family.name);
    const bool fails = refused && !family.is_pinned;
    const int error = family.name.starts_with("nccl") ? int{ncclUnhandledCudaError}
                                                      : int{CUDA_ERROR_OUT_OF_MEMORY};
    EXPECT(family.allocate(), fails ? error : 0);
    EXPECT(cudaGetLastError(), fails && family.name.starts_with("cuda") ? error : 0);
    if (!fails) OK(family.free());
  }
  Part("rest");
  unsigned flags = 0;
  int is_active = 1;
  OK(cuDevicePrimaryCtxGetState(0, &flags, &is_active));
  EXPECT(is_active, 0);
}

void MapAndRelease() {
  const CUmemAllocationProp elsewhere = On(2);
  CUdeviceptr range = 0;
  CUmemGenericAllocationHandle handles[2];
  Part("create on another device");
  OK(cuMemAddressReserve(&range, 2 * kBytes, 0, 0, 0));
  for (int i = 0; i < 2; ++i) {
    OK(cuMemCreate(&handles[i], kBytes, &elsewhere, 0));
    OK(cuMemMap(range + i * kBytes, kBytes, 0, handles[i], 0));
  }
  Part("release while mapped");
  CUmemGenericAllocationHandle again = 0;
  OK(cuMemRelease(handles[0]));
  OK(cuMemRetainAllocationHandle(&again, reinterpret_cast<void*>(range + kBytes)));
  OK(cuMemRelease(again));
  Part("unmap both");
  OK(cuMemUnmap(range, 2 * kBytes));
  Part("release the last");
  OK(cuMemRelease(handles[1]));
  unsigned flags = 0;
  int is_active = 1;
  OK(cuDevicePrimaryCtxGetState(2, &flags, &is_active));
  EXPECT(is_active, 0);
}

void CopyAndSet() {
  std::vector<char> heap(kMiB);
  void* pageable = heap.data();
  void* device = nullptr;
  void* pinned = nullptr;
  void* managed = nullptr;
  cudaStream_t stream = nullptr;
  OK(cudaMalloc(&device, kMiB));
  OK(cudaMallocHost(&pinned, kMiB));
  OK(cudaMallocManaged(&managed, kMiB, cudaMemAttachGlobal));
  OK(cudaStreamCreate(&stream));
  const auto address = reinterpret_cast<CUdeviceptr>(device);
  const auto copy = [](void* to, void* from, size_t bytes = kMiB) {
    return cudaMemcpy(to, from, bytes, cudaMemcpyDefault);
  };
  const auto copy_async = [&](void* to, void* from, size_t bytes = kMiB) {
    return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
  };
  const std::pair<const char*, std::function<int()>> calls[] = {
      {"download", [&] { return cudaMemcpy(pageable, device, 4, cudaMemcpyDeviceToHost); }},
      {"download per thread",
       [&] { return cudaMemcpy_ptds(pinned, device, 4, cudaMemcpyDefault); }},
      {"download rows",
       [&] { return cudaMemcpy2D(pageable, 8, device, 8, 4, 2, cudaMemcpyDeviceToHost); }},
      {"download by driver", [&] { return cuMemcpyDtoH(pageable, address, 4); }},
      {"download nothing", [&] { return copy(pageable, device, 0); }},
      {"upload", [&] { return copy(device, pageable); }},
      {"upload by driver", [&] { return cuMemcpyHtoD(address, pinned, 4); }},
      {"upload a little", [&] { return copy(device, pageable, 4); }},
      {"within the device", [&] { return copy(device, device); }},
      {"within the host", [&] { return copy(pinned, pageable); }},
      {"async download", [&] { return copy_async(pageable, device); }},
      {"async download by driver", [&] { return cuMemcpyDtoHAsync(pageable, address, 4, stream); }},
      {"async download to pinned", [&] { return copy_async(pinned, device); }},
      {"async upload", [&] { return copy_async(device, pageable); }},
      {"async upload a little", [&] { return copy_async(device, pageable, 4); }},
      {"async upload from pinned", [&] { return copy_async(device, pinned); }},
      {"set device", [&] { return cudaMemset(device, 0, 4); }},
      {"set pinned", [&] { return cudaMemset(pinned, 0, 4); }},
      {"set pinned by driver",
       [&] { return cuMemsetD8(reinterpret_cast<CUdeviceptr>(pinned), 0, 4); }},
      {"set managed", [&] { return cudaMemset(managed, 0, 4); }}};
  for (const auto& [name, call] : calls) {
    Part(name);
    OK(call());
  }
  OK(cudaGetLastError());
}
