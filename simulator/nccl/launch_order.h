// Makes a thread's collectives on a device run one after another, whichever communicators they are
// on, if the transport says so (Rule::kOrder). One object serves the launch of one group.
#pragma once

#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "simulator/device/settings.h"
#include "simulator/nccl/group.h"

namespace ranktape::sim {

class LaunchOrder {
 public:
  explicit LaunchOrder(const std::vector<Batch>& batches) {
    if (!GetSettings().transport.Always(Rule::kOrder)) return;
    for (const Batch& batch : batches) {
      if (!batch.collectives.empty()) latest_.try_emplace(batch.communicator->device());
    }
    const std::lock_guard lock(Shared().mutex);
    for (const auto& [device, ends] : latest_) {
      const auto& [thread, markers] = Shared().by_device[device];
      if (thread == std::this_thread::get_id()) before_[device] = markers;
    }
  }
  LaunchOrder(const LaunchOrder&) = delete;
  LaunchOrder& operator=(const LaunchOrder&) = delete;
  ~LaunchOrder() {
    for (const auto& [device, ends] : latest_) {
      const std::lock_guard lock(Shared().mutex);
      Shared().by_device[device] = {std::this_thread::get_id(), ends};
    }
  }

  // What a batch on the device must wait for, and then the end of that batch.
  Markers Before(int device) { return before_.contains(device) ? before_[device] : Markers{}; }
  void Add(int device, const Marker& end) {
    if (latest_.contains(device)) latest_[device].push_back(end);
  }

 private:
  struct State {
    std::mutex mutex;
    std::map<int, std::pair<std::thread::id, Markers>> by_device;
  };
  static State& Shared() {
    static auto* const state = new State;
    return *state;
  }

  std::map<int, Markers> before_;
  std::map<int, Markers> latest_;
};

}  // namespace ranktape::sim
