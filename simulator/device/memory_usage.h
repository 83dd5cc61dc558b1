// Counts the memory in use on one GPU, across all processes.
//
// Each process owns one entry of a shared table and holds a file lock on it. The kernel drops the
// lock however the process ends, so an entry without a lock counts for nothing.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "simulator/device/shared_file.h"

namespace ranktape::sim {

// Not thread-safe. A process must keep one ledger per GPU for life: closing any descriptor of a
// file drops all of that process's locks on it.
class MemoryUsage {
 public:
  explicit MemoryUsage(int gpu);

  // Returns false if `bytes` do not fit.
  bool Take(uint64_t bytes);
  void GiveBack(uint64_t bytes);
  uint64_t FreeBytes() const;

 private:
  std::atomic<uint64_t>& Entry(int index) const;

  std::unique_ptr<SharedFile> table_;
  int fd_ = -1;
  int own_ = -1;  // Negative if the table is unusable or full; nothing then fits.
};

}  // namespace ranktape::sim
