// Follows one process's GPUs through their NCCL calls, from the `onDevice` records that
// `record --device-events` adds.
//
// It keeps only what a diagnosis needs: which calls each GPU has yet to finish, and whether it is
// inside one. A GPU that has calls queued and is inside none is busy with other work.
#pragma once

#include <deque>
#include <map>
#include <utility>

#include "tape/format/record.h"
#include "tape/job/history.h"

namespace ranktape {

class GpuTracker {
 public:
  // Takes the process's records in order, and passes over those that it does not need.
  void Add(const Record& record) {
    if (is_attached_ || record.kind == Kind::kOnDevice) Follow(record);
  }
  // By the process's own number for the device. Empty if the profiler never reported.
  std::map<int, GpuProgress> Finish() const;

 private:
  struct Pending {
    uint32_t number;
    GpuProgress::Call call;
  };
  struct Device {
    std::map<uint64_t, std::deque<Pending>> pending;  // By communicator, oldest first.
    int running = 0;
    uint64_t since = kNever;
  };

  void Follow(const Record& record);
  static void Report(Device& device, const Record& event);

  bool is_attached_ = false;
  bool has_aborted_ = false;
  std::map<int, Device> devices_;
};

}  // namespace ranktape
