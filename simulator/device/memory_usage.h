// Counts how much of one simulated GPU's memory is in use, across all processes. So one process can
// make another run out of memory, as on a real GPU.
//
// The count must fall when a process dies, even by SIGKILL. So each process has its own entry in a
// shared table, and holds a file lock on that entry. The kernel drops the lock when the process
// ends, and an entry without a lock is not counted.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "simulator/device/shared_file.h"

namespace ranktape::sim {

// Not thread-safe. A process must create only one for each GPU, and never destroy it, because
// closing any descriptor of a file drops all of the process's locks on that file.
class MemoryUsage {
 public:
  explicit MemoryUsage(int gpu);

  // Counts `bytes` more as used by this process. Returns false, and counts nothing, if they do not
  // fit.
  bool Take(uint64_t bytes);
  void GiveBack(uint64_t bytes);
  uint64_t FreeBytes() const;

 private:
  std::atomic<uint64_t>& Entry(int index) const;

  std::unique_ptr<SharedFile> table_;
  int fd_ = -1;
  int own_ = -1;  // This process's entry. If negative, it got none, and nothing fits.
};

}  // namespace ranktape::sim
