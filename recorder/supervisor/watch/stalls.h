// Notices that a job has stood still for long, with no proof that it hangs, and says where.
#pragma once

#include <string>

#include "recorder/supervisor/watch/lookout.h"

namespace ranktape {

class StallWatcher {
 public:
  StallWatcher(uint64_t patience, bool has_reported)
      : patience_(patience), has_reported_(has_reported) {}

  // Call it often. Once for each stall, it notes that on the tape and returns a report.
  std::string Check(Lookout& lookout);
  bool has_reported() const { return has_reported_; }

 private:
  bool IsLate(uint64_t still) const { return std::min(still, checked_ - awake_since_) > patience_; }
  std::vector<ProcessId> FindStalled(const Sight& sight) const;

  uint64_t patience_;
  uint64_t checked_ = 0;
  uint64_t awake_since_ = 0;
  bool has_reported_;
};

}  // namespace ranktape
