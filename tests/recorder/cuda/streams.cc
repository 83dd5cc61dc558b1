// Scenes about the ways to the driver, about streams and events, and about failures.

#include <dlfcn.h>
#include <nccl.h>

#include <functional>
#include <future>
#include <set>

#include "tests/recorder/cuda/job.h"

extern "C" {
decltype(cuStreamSynchronize) cuStreamSynchronize_ptsz;
decltype(cudaEventRecord) cudaEventRecord_ptsz;
decltype(cudaStreamWaitEvent) cudaStreamWaitEvent_ptsz;
decltype(cudaStreamQuery) cudaStreamQuery_ptsz;
decltype(cudaGetDriverEntryPointByVersion) cudaGetDriverEntryPointByVersion_ptsz;
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace {

using Find = std::function<void*(const char* name, int version, int flags)>;

template <typename Function>
Find Through(Function look_up) {
  return [look_up](const char* name, int version, int flags) {
    void* function = nullptr;
    OK(look_up(name, &function, version, flags, nullptr));
    return function;
  };
}

void Use(const std::string& route, void* allocate, void* free, void* wait, void* wait_per_thread) {
  Part(route);
  CUdeviceptr address = 0;
  OK(reinterpret_cast<decltype(&cuMemAlloc)>(allocate)(&address, kMiB));
  OK(reinterpret_cast<decltype(&cuStreamSynchronize)>(wait)(nullptr));
  OK(reinterpret_cast<decltype(&cuStreamSynchronize)>(wait_per_thread)(nullptr));
  OK(reinterpret_cast<decltype(&cuMemFree)>(free)(address));
}

void Use(const std::string& route, const Find& find, int per_thread = 2) {
  Use(route, find("cuMemAlloc", 12000, 0), find("cuMemFree", 3020, 2),
      find("cuStreamSynchronize", 12000, 1), find("cuStreamSynchronize", 12000, per_thread));
}

}  // namespace

void ReachTheDriver() {
  OK(cudaSetDevice(0));
  Use("linked", reinterpret_cast<void*>(cuMemAlloc), reinterpret_cast<void*>(cuMemFree),
      reinterpret_cast<void*>(cuStreamSynchronize),
      reinterpret_cast<void*>(cuStreamSynchronize_ptsz));
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  Use("dlsym", dlsym(driver, "cuMemAlloc_v2"), dlsym(driver, "cuMemFree_v2"),
      dlsym(driver, "cuStreamSynchronize"), dlsym(driver, "cuStreamSynchronize_ptsz"));
  Use("cuGetProcAddress", Through(cuGetProcAddress));
  const Find first =
      Through(reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(driver, "cuGetProcAddress_v2")));
  Use("as a runtime does",
      Through(reinterpret_cast<decltype(&cuGetProcAddress)>(first("cuGetProcAddress", 12000, 0))));
  Use("by version", Through(cudaGetDriverEntryPointByVersion));
  Use("by version, per thread", Through(cudaGetDriverEntryPointByVersion_ptsz), 0);
  Use("without version",
      Through([](const char* name, void** function, int, int flags, std::nullptr_t) {
        return cudaGetDriverEntryPoint(name, function, flags, nullptr);
      }));

  Part("both signatures");
  CUcontext other = nullptr;
  OK(cuDevicePrimaryCtxRetain(&other, 1));
  OK(reinterpret_cast<CUresult (*)()>(first("cuCtxSynchronize", 12090, 0))());
  if (CUDA_VERSION >= 13000)
    OK(reinterpret_cast<CUresult (*)(CUcontext)>(first("cuCtxSynchronize", 13000, 0))(other));
}

void OrderStreams() {
  CUstream stream = nullptr;
  CUevent event = nullptr;
  Part("issued");
  OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  std::promise<void> gate;
  const auto hold = [](void* promise) {
    static_cast<std::promise<void>*>(promise)->get_future().wait();
  };
  OK(cuLaunchHostFunc(stream, hold, &gate));
  OK(cuEventRecord(event, stream));
  OK(cudaStreamWaitEvent_ptsz(nullptr, event, 0));
  EXPECT(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  EXPECT(cudaStreamQuery_ptsz(nullptr), cudaErrorNotReady);

  // Until one of them has the handle of an event whose work is unfinished.
  Part("new events");
  std::set<CUevent> used;
  for (bool is_reused = false; !is_reused;) {
    CUevent passing = nullptr;
    OK(cudaEventCreate(&passing));
    is_reused = !used.insert(passing).second;
    OK(cudaEventQuery(passing));
    OK(cudaEventRecord(passing, stream));
    OK(cudaEventDestroy(passing));
  }

  Part("completed");
  gate.set_value();
  OK(cuEventSynchronize(event));
  OK(cudaEventRecord_ptsz(event, nullptr));
  OK(cudaEventSynchronize(event));
  for (int i = 0; i < 1000; ++i) OK(cuEventQuery(event));
}

void FailRepeatedly() {
  const auto launch = [] {
    return cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
  };
  Part("passing failure");
  for (int i = 0; i < 1000; ++i) EXPECT(cudaSetDevice(99), cudaErrorInvalidDevice);
  EXPECT(cudaGetLastError(), cudaErrorInvalidDevice);

  // NCCL's kernel faults on a buffer that is not the device's.
  Part("rest");
  int pageable[2] = {};
  const int device = 0;
  ncclComm_t comm = nullptr;
  OK(cudaSetDevice(device));
  OK(ncclCommInitAll(&comm, 1, &device));
  OK(ncclAllReduce(pageable, pageable + 1, 1, ncclInt, ncclSum, comm, nullptr));
  ranktape_set_quiet(1);
  EXPECT(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  ranktape_set_quiet(0);
  Part("sticky failure");
  for (int i = 0; i < 1000; ++i) {
    EXPECT(launch(), CUDA_ERROR_ILLEGAL_ADDRESS);
    EXPECT(cudaStreamQuery(nullptr), cudaErrorIllegalAddress);
  }
}
