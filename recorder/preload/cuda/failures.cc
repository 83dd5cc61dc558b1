// Which of CUDA's failures go on the tape.

#include "recorder/preload/cuda/cuda_hook.h"

namespace ranktape::preload {
namespace {

std::atomic<uint64_t> failed_devices{0};
std::atomic<int> injected_errors[64];

// These fail every later call on the device.
bool IsSticky(int result) {
  constexpr int kContained = 226;
  return result == kContained || result == CUDA_ERROR_ILLEGAL_ADDRESS ||
         result == CUDA_ERROR_LAUNCH_TIMEOUT || result == CUDA_ERROR_ASSERT ||
         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

// A runtime may answer these by setting up its context and calling again.
bool AsksForContext(int result) {
  return result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_INVALID_CONTEXT ||
         result == CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

}  // namespace

constinit std::atomic<bool> has_broken_device{false};

void BreakDevice(int16_t device, int result) {
  failed_devices |= uint64_t{1} << (device & 63);
  injected_errors[device & 63] = result;
  has_broken_device = true;
}

int InjectedError(int16_t device) { return injected_errors[device & 63]; }

bool IsNewFailure(const char* function, int result, bool from_driver, int16_t device) {
  if (from_driver && AsksForContext(result)) return false;
  if (IsSticky(result) || InjectedError(device) != 0) {
    const uint64_t bit = uint64_t{1} << (device & 63);
    return (failed_devices.fetch_or(bit) & bit) == 0;
  }
  // Any other comes again each second, since a later one may be what a job stumbles over.
  constexpr size_t kSlots = 251;
  static std::atomic<uint64_t> recent[kSlots];
  const uint64_t failure[] = {Bits(function), static_cast<uint64_t>(result),
                              static_cast<uint64_t>(device), Now() / kSecond};
  const uint64_t key = Hash(failure, sizeof failure);
  return recent[key % kSlots].exchange(key) != key;
}

}  // namespace ranktape::preload
