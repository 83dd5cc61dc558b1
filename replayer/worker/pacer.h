// Implements `replay --pace recorded`, which keeps the recorded time between a rank's calls. Before
// a call, a kernel that only waits (pace_kernel.h) occupies the call's stream for as long as the
// job's compute did. The worker's thread sleeps too, so that it stays only a little ahead of the
// GPU.
#pragma once

#include <map>
#include <mutex>

#include "replayer/worker/device.h"

namespace ranktape {

class Pacer {
 public:
  // Call this with every instruction before the run.
  void Prepare(const Instruction& instruction, const Device& device);
  // Call this just before performing each instruction.
  void Before(const Instruction& instruction, const Device& device);

 private:
  // The state of one stream.
  struct Lane {
    void* last = nullptr;  // Device memory for the kernel's `last` argument.
    uint64_t paced = 0;    // How much of the recorded time its kernels have covered.
    bool is_started = false;
  };

  void Occupy(const Device& device, cudaStream_t stream, void* last, uint64_t gap) const;

  cudaKernel_t kernel_ = nullptr;
  std::mutex mutex_;
  std::map<std::pair<int, TextId>, Lane> lanes_;  // By slot and stream.
  uint64_t recorded_ = 0;                         // The recorded time since the first instruction.
  uint64_t due_ = 0;  // When the latest instruction is due, by this machine's clock.
};

}  // namespace ranktape
