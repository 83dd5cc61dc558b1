// Maps the opaque handles that the simulator gives to a job, such as an ncclComm_t, to the objects
// behind them. There is one table in the process for each type, and it is thread-safe.
//
// Looking up a handle that has been destroyed gives null, so the simulator can return an error and
// does not crash. Objects are shared pointers, so one lives on for as long as a call or queued work
// still uses it.
#pragma once

#include <map>
#include <memory>
#include <mutex>

namespace ranktape::sim {

template <typename Handle, typename Object>
class Handles {
 public:
  static Handle Add(const std::shared_ptr<Object>& object) {
    const std::lock_guard lock(Get().mutex_);
    return Get().objects_.emplace(reinterpret_cast<Handle>(object.get()), object).first->first;
  }

  static std::shared_ptr<Object> Find(Handle handle) {
    const std::lock_guard lock(Get().mutex_);
    const auto found = Get().objects_.find(handle);
    return found == Get().objects_.end() ? nullptr : found->second;
  }

  static std::shared_ptr<Object> Remove(Handle handle) {
    const std::lock_guard lock(Get().mutex_);
    const auto node = Get().objects_.extract(handle);
    return node.empty() ? nullptr : node.mapped();
  }

 private:
  static Handles& Get() {
    static auto* const handles = new Handles;
    return *handles;
  }

  std::mutex mutex_;
  std::map<Handle, std::shared_ptr<Object>> objects_;
};

}  // namespace ranktape::sim
