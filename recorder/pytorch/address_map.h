// A map from the address of a long-lived PyTorch object, such as a process group's backend, to what
// the adapter knows about it. Entries are never removed, so hooks can read it without a lock. If an
// address is reused and added again, Find returns the newest value.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

namespace ranktape::pytorch {

template <typename Value>
class AddressMap {
 public:
  template <typename... Fields>
  Value& Add(const void* address, Fields&&... fields) {
    std::atomic<Entry*>& list = ListOf(address);
    auto* entry = new Entry{address, list, Value{std::forward<Fields>(fields)...}};
    while (!list.compare_exchange_weak(entry->next, entry)) {
    }
    return entry->value;
  }

  Value* Find(const void* address) {
    for (Entry* entry = ListOf(address); entry != nullptr; entry = entry->next) {
      if (entry->address == address) return &entry->value;
    }
    return nullptr;
  }

 private:
  struct Entry {
    const void* address;
    Entry* next;
    Value value;
  };

  std::atomic<Entry*>& ListOf(const void* address) {
    return lists_[reinterpret_cast<uintptr_t>(address) % lists_.size()];
  }

  std::array<std::atomic<Entry*>, 251> lists_{};
};

}  // namespace ranktape::pytorch
