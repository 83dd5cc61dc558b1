// The CUDA runtime: choosing, describing and synchronising devices.

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>
#include <utility>

#include "simulator/cudart/api.h"
#include "simulator/device/attributes.h"
#include "simulator/device/memory.h"
#include "simulator/device/settings.h"

namespace ranktape::sim {
namespace {

template <typename Body>
cudaError_t OnDevice(int device, Body body) {
  return InProcess([&] { return IsDevice(device) ? body() : cudaErrorInvalidDevice; });
}

// Settings that change nothing here, but that a job can read back.
enum class Option { kFlags, kCacheConfig, kLimit, kPeerAccess };

struct Options {
  std::mutex mutex;
  std::map<std::tuple<int, Option, int>, size_t> values;
};

Options& GetOptions() {
  static auto* const options = new Options;
  return *options;
}

size_t Get(Option option, int index = 0) {
  const std::lock_guard lock(GetOptions().mutex);
  return GetOptions().values[{ThisThread().device, option, index}];
}

size_t Exchange(Option option, int index, size_t value) {
  const std::lock_guard lock(GetOptions().mutex);
  return std::exchange(GetOptions().values[{ThisThread().device, option, index}], value);
}

cudaError_t Set(Option option, int index, size_t value) {
  return InProcess([&] {
    Exchange(option, index, value);
    return cudaSuccess;
  });
}

}  // namespace

extern "C" {

cudaError_t cudaRuntimeGetVersion(int* version) { return Result(Store(version, CUDART_VERSION)); }
cudaError_t cudaDriverGetVersion(int* version) { return Result(Store(version, CUDART_VERSION)); }

cudaError_t cudaGetDeviceCount(int* count) {
  if (count != nullptr) *count = 0;
  return InProcess([&] { return Store(count, VisibleGpus().size()); });
}

cudaError_t cudaGetDevice(int* device) {
  return InProcess([&] { return Store(device, ThisThread().device); });
}

cudaError_t cudaSetDevice(int device) {
  return OnDevice(device, [&] {
    ThisThread().device = device;
    ActivateContext(device);
    return cudaSuccess;
  });
}

cudaError_t cudaInitDevice(int device, unsigned, unsigned) {
  return OnDevice(device, [&] {
    ActivateContext(device);
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return OnDevice(device, [&] { return Store(properties, DeviceProperties(device)); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return OnDevice(device, [&] { return Store(value, DeviceAttribute(device, attribute)); });
}

cudaError_t cudaDeviceGetPCIBusId(char* bus_id, int length, int device) {
  return OnDevice(device, [&] {
    if (bus_id == nullptr || length <= 0) return cudaErrorInvalidValue;
    std::snprintf(bus_id, length, "%s", GpuBusId(VisibleGpus()[device]).c_str());
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* bus_id) {
  const std::vector<int>& gpus = VisibleGpus();
  const int found = std::find(gpus.begin(), gpus.end(), GpuWithBusId(bus_id)) - gpus.begin();
  return OnDevice(found, [&] { return Store(device, found); });
}

cudaError_t cudaDeviceSynchronize() {
  return OutsideCapture([] {
    const cudaError_t error = Capture::CheckDevice(ThisThread().device);
    return error != cudaSuccess ? error : AwaitDevice(ThisThread().device);
  });
}

cudaError_t cudaDeviceReset() {
  return InProcess([] {
    AwaitDevice(ThisThread().device);
    ReleaseAll(ThisThread().device);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return OnDevice(
      device, [&] { return IsDevice(peer) ? Store(can, device != peer) : cudaErrorInvalidDevice; });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned) {
  return OnDevice(peer, [&] {
    if (peer == ThisThread().device) return cudaErrorInvalidDevice;
    return Exchange(Option::kPeerAccess, peer, 1) ? cudaErrorPeerAccessAlreadyEnabled : cudaSuccess;
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return OnDevice(peer, [&] {
    return Exchange(Option::kPeerAccess, peer, 0) ? cudaSuccess : cudaErrorPeerAccessNotEnabled;
  });
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int from, int to) {
  return OnDevice(from, [&] {
    if (!IsDevice(to) || from == to) return cudaErrorInvalidDevice;
    return Store(value, attribute == cudaDevP2PAttrAccessSupported);
  });
}

cudaError_t cudaSetDeviceFlags(unsigned flags) { return Set(Option::kFlags, 0, flags); }

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return InProcess([&] { return Store(flags, Get(Option::kFlags) | cudaDeviceMapHost); });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return Set(Option::kLimit, limit, value);
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return InProcess([&] { return Store(value, Get(Option::kLimit, limit)); });
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache config) {
  return Set(Option::kCacheConfig, 0, config);
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* config) {
  return InProcess(
      [&] { return Store(config, static_cast<cudaFuncCache>(Get(Option::kCacheConfig))); });
}

// As on a GPU with no profiler attached.
cudaError_t cudaProfilerStart() { return Result(EnterContext()); }
cudaError_t cudaProfilerStop() { return Result(EnterContext()); }

}  // extern "C"
}  // namespace ranktape::sim
