// A fixed-size hash map from a handle or an address to what the hooks remember about it. It takes
// no lock and allocates nothing. It relies on CUDA's own rule that a handle is not created or
// destroyed while another thread uses it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace ranktape::preload {

// Has about 2^kBits slots. Give it static storage, where only the pages in use take memory.
template <typename Value, int kBits>
class HandleTable {
 public:
  Value* Find(uint64_t handle) {
    const size_t slot = SlotOf(handle);
    return slot != kSlots ? &values_[slot] : nullptr;
  }

  // Returns false if there is no room.
  bool Set(uint64_t handle, const Value& value) {
    if (handle == 0) return false;
    size_t slot = SlotOf(handle);
    for (size_t probe = First(handle); slot == kSlots && probe < First(handle) + kProbes; ++probe) {
      uint64_t empty = 0;
      if (handles_[probe].compare_exchange_strong(empty, handle)) slot = probe;
    }
    if (slot != kSlots) values_[slot] = value;
    return slot != kSlots;
  }

  // Removes the handle. Returns its value, or an empty value if it was not there.
  Value Take(uint64_t handle) {
    const size_t slot = SlotOf(handle);
    if (slot == kSlots) return {};
    const Value value = values_[slot];
    handles_[slot].store(0, std::memory_order_release);
    return value;
  }

 private:
  // A search always checks all the slots that a handle may be in, so a removal needs no tombstone.
  static constexpr size_t kProbes = kBits > 12 ? 32 : 8;
  static constexpr size_t kSlots = (size_t{1} << kBits) + kProbes;

  static size_t First(uint64_t handle) { return handle * 0x9e3779b97f4a7c15 >> (64 - kBits); }

  size_t SlotOf(uint64_t handle) const {
    for (size_t probe = First(handle); handle != 0 && probe < First(handle) + kProbes; ++probe) {
      if (handles_[probe].load(std::memory_order_acquire) == handle) return probe;
    }
    return kSlots;
  }

  std::atomic<uint64_t> handles_[kSlots]{};
  Value values_[kSlots]{};
};

}  // namespace ranktape::preload
