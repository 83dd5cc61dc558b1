#include "recorder/pytorch/allocator.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "recorder/pytorch/patch.h"
#include "recorder/shared/annotate.h"

namespace ranktape::pytorch {
namespace {

constexpr char kAllocator[] = "_ZN3c104cuda20CUDACachingAllocator9allocatorE";
constexpr char kCurrentDevice[] = "_ZN3c104cuda14current_deviceEv";
constexpr char kReportUsage[] = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
constexpr char kReportFailure[] = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
constexpr std::string_view kAllocatorType = "NativeCachingAllocator";
constexpr std::string_view kErrorType = "N3c1016OutOfMemoryErrorE";
// `allocate` is the first virtual function after the two destructors.
constexpr int kAllocateSlot = 2;

// These mirror c10's types of the same names.
struct Device {
  int8_t type;
  int8_t index;
};
struct DataPtr {
  void* data;
  std::unique_ptr<void, void (*)(void*)> context;
  std::array<std::byte, 40> rest;  // The device, and room for a later release's fields.
};
struct Allocator {
  void** vtable;
};

std::atomic<Allocator*>* current_allocator;
Allocator* hooked_allocator;
std::atomic<bool> recording;

int8_t (*current_device)();
DataPtr (*original_allocate)(Allocator*, size_t);
void (*original_report_usage)(void*, int64_t, size_t, size_t, Device);
void (*original_report_failure)(int64_t, size_t, size_t, Device);

// What the `allocate` in progress was asked for. The reports give only rounded sizes.
thread_local size_t requested_bytes = 0;
thread_local bool draining = false;

// Fails as a full device does. Cached blocks would serve the request, so they are all taken and
// held until the allocator has to ask CUDA, which refuses.
[[noreturn]] void ThrowOutOfMemory(Allocator* allocator, size_t bytes) {
  const struct Draining {
    Draining() {
      draining = true;
      ranktape_refuse_allocations(1);
    }
    ~Draining() {
      ranktape_refuse_allocations(0);
      draining = false;
    }
  } scope;
  std::vector<DataPtr> held;
  while (true) held.push_back(original_allocate(allocator, bytes));
}

DataPtr Allocate(Allocator* allocator, size_t bytes) {
  if (bytes == 0 || !recording) return original_allocate(allocator, bytes);
  const int device = static_cast<uint8_t>(current_device());
  const struct Request {
    size_t outer = requested_bytes;
    ~Request() { requested_bytes = outer; }
  } request;
  requested_bytes = bytes;
  try {
    if (ranktape_before_tensor(bytes, device) != RANKTAPE_GO_ON) ThrowOutOfMemory(allocator, bytes);
    return original_allocate(allocator, bytes);
  } catch (const std::exception& error) {
    // Not left to ReportFailure, which misses a request too large to be tried.
    if (typeid(error).name() == kErrorType) ranktape_tensor_allocated(nullptr, bytes, device);
    throw;
  }
}

// Runs under the allocator's lock, so a block's free is on the tape before its next use.
void ReportUsage(void* pointer, int64_t change, size_t allocated, size_t reserved, Device device) {
  if (recording && !draining) {
    if (change > 0) {
      ranktape_tensor_allocated(pointer, requested_bytes != 0 ? requested_bytes : change,
                                device.index);
    } else if (change < 0) {
      ranktape_tensor_freed(pointer, device.index);
    }
  }
  original_report_usage(pointer, change, allocated, reserved, device);
}

// For workspaces and other raw blocks, which do not pass through `allocate`.
void ReportFailure(int64_t bytes, size_t allocated, size_t reserved, Device device) {
  if (recording && requested_bytes == 0) ranktape_tensor_allocated(nullptr, bytes, device.index);
  original_report_failure(bytes, allocated, reserved, device);
}

bool IsCachingAllocator(const Allocator* allocator) {
  if (allocator == nullptr) return false;
  const auto* type = static_cast<const std::type_info*>(allocator->vtable[-1]);
  return type != nullptr &&
         std::string_view(type->name()).find(kAllocatorType) != std::string_view::npos;
}

}  // namespace

bool HookAllocator() {
  if (original_allocate != nullptr) return recording;
  void* library = LoadedLibrary("libc10_cuda.so");
  if (library == nullptr) return false;
  current_allocator = static_cast<std::atomic<Allocator*>*>(dlsym(library, kAllocator));
  current_device = reinterpret_cast<int8_t (*)()>(dlsym(library, kCurrentDevice));
  if (current_allocator == nullptr || current_device == nullptr) return false;
  Allocator* allocator = *current_allocator;
  if (!IsCachingAllocator(allocator)) return false;

  void** slot = &allocator->vtable[kAllocateSlot];
  original_allocate = reinterpret_cast<decltype(original_allocate)>(*slot);
  if (!HookImport(library, kReportUsage, ReportUsage, original_report_usage) ||
      !HookImport(library, kReportFailure, ReportFailure, original_report_failure) ||
      !PatchSlot(slot, reinterpret_cast<void*>(Allocate))) {
    return false;
  }
  hooked_allocator = allocator;
  recording = true;
  ranktape_set_segments(1);
  return true;
}

bool ConfirmAllocator(bool caches) {
  if (recording && (!caches || *current_allocator != hooked_allocator)) {
    recording = false;
    ranktape_set_segments(0);
  }
  return recording;
}

}  // namespace ranktape::pytorch
