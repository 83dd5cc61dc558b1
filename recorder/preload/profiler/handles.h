// The contexts and the event handles that the profiler plugin (plugin.h) gives to NCCL.
//
// NCCL names an event as a parent long after it has stopped, never says when it is done with it,
// and may pass one process's handle to another. So a handle is a tagged number and not a pointer.
// One that is stale finds nothing, and a handle of the job's own plugin is told from ours by its
// tag.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace ranktape::preload {

// Give it static storage, where only the pages in use take memory.
template <typename Value, size_t kSize>
class HandlePool {
 public:
  static bool IsOurs(const void* handle) {
    return reinterpret_cast<uint64_t>(handle) >> 48 == kTag;
  }

  // Takes the entry that has been released for longest. Returns null if all are held.
  void* Take() {
    for (size_t tries = 0; tries < kSize; ++tries) {
      const uint64_t handle = kTag << 48 | (next_++ & ((uint64_t{1} << 48) - 1));
      Entry& entry = entries_[handle % kSize];
      if (entry.is_held.exchange(true)) continue;
      entry.handle = handle;
      return reinterpret_cast<void*>(handle);
    }
    return nullptr;
  }

  // The entry can still be found until it is taken again.
  void Release(const void* handle) {
    if (Entry* entry = EntryOf(handle)) entry->is_held = false;
  }

  Value* Find(const void* handle) {
    Entry* entry = EntryOf(handle);
    return entry != nullptr ? &entry->value : nullptr;
  }

 private:
  // No address of a user process starts with this.
  static constexpr uint64_t kTag = 0xa7a9;

  struct Entry {
    std::atomic<uint64_t> handle;
    std::atomic<bool> is_held;
    Value value;
  };

  Entry* EntryOf(const void* handle) {
    const auto number = reinterpret_cast<uint64_t>(handle);
    Entry& entry = entries_[number % kSize];
    return IsOurs(handle) && entry.handle == number ? &entry : nullptr;
  }

  std::atomic<uint64_t> next_{0};
  Entry entries_[kSize]{};
};

}  // namespace ranktape::preload
