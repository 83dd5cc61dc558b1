// Notices that a job has stood still for long, with no proof that it hangs, and says where.
#pragma once

#include <string>

#include "recorder/collector.h"

namespace ranktape {

class StallWatcher {
 public:
  explicit StallWatcher(uint64_t patience) : patience_(patience) {}

  // Call it often. Once for each stall, it notes that on the tape and returns a report.
  std::string Check(Collector& collector);

 private:
  bool IsLate(uint64_t moved, uint64_t now) const {
    return now > std::max(moved, awake_since_) + patience_;
  }
  std::vector<ProcessId> FindStalled(const Collector& collector, uint64_t now) const;

  uint64_t patience_;
  uint64_t checked_ = 0;
  uint64_t awake_since_ = 0;
  bool has_reported_ = false;
};

}  // namespace ranktape
