// Objects that a job holds by opaque handle. A stale handle finds nothing, and an object lives on
// while a call or queued work still uses it.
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
