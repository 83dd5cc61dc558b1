// Keeps the recorded gaps between calls, with a kernel that occupies the call's stream.
#pragma once

#include <map>
#include <mutex>

#include "replayer/worker/device.h"

namespace ranktape {

class Pacer {
 public:
  // Takes each step before the run.
  void Prepare(const Instruction& instruction, const Device& device);
  void Before(const Instruction& instruction, const Device& device);

 private:
  struct Lane {
    void* last = nullptr;  // The kernel's, on the device.
    uint64_t paced = 0;    // How much of the recorded time its kernels have covered.
    bool is_started = false;
  };

  void Occupy(const Device& device, cudaStream_t stream, void* last, uint64_t gap) const;

  cudaKernel_t kernel_ = nullptr;
  std::mutex mutex_;
  std::map<std::pair<int, TextId>, Lane> lanes_;  // By slot and stream.
  uint64_t recorded_ = 0;                         // The tape's time, from its first step.
  uint64_t due_ = 0;                              // When the latest step is due here.
};

}  // namespace ranktape
