// The shared mapping that one process writes its records to, and its writing side.
//
// Any thread claims slots by advancing `head`, fills them, and commits by storing the record's
// sequence number last. So whatever was committed is in the page cache, and survives the process.
// A thread killed in between leaves a hole, which the reader skips once the process is gone.
// Slots below `tail` are on the tape and may be reused. Writers never overtake `tail`.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>

#include "tape/record.h"

namespace ranktape {

struct Ring {
  static constexpr uint64_t kMagic = 0x31676e6972746b72;  // "rktring1"
  // 10 MiB: over a second of the busiest job, which the supervisor drains 50 times as often.
  static constexpr uint64_t kSlots = 1 << 17;
  // A definition's bytes follow it, in slots that are never committed themselves.
  static constexpr size_t kBytesPerSlot = sizeof(Record) - sizeof(uint64_t);
  static constexpr size_t kMaxDefinitionBytes = 8192;

  std::atomic<uint64_t> magic;
  uint64_t session;
  ProcessId process;
  std::atomic<uint64_t> lost;
  std::atomic<uint64_t> backed;     // Slots that have memory. Touching others could raise SIGBUS.
  std::atomic<uint64_t> abandoned;  // Holes below this slot were left by threads that exec ended.
  std::atomic<uint32_t> last_id;    // Of definitions and file handles; it outlives an exec.
  alignas(64) std::atomic<uint64_t> head;
  alignas(64) std::atomic<uint64_t> tail;
  alignas(64) Record slots[kSlots];

  static constexpr uint64_t SlotsFor(size_t bytes) {
    return 1 + (bytes + kBytesPerSlot - 1) / kBytesPerSlot;
  }
  static constexpr size_t FileBytes(uint64_t slot_count) {
    return sizeof(Ring) - (kSlots - slot_count) * sizeof(Record);
  }

  // Stores a record and the bytes that it defines. Returns its sequence, or 0 if there is no room.
  uint64_t TryAppend(const Record& record, const void* bytes = nullptr, size_t size = 0) {
    const uint64_t count = SlotsFor(size);
    uint64_t first = head.load(std::memory_order_relaxed);
    do {
      const uint64_t end = first + count;
      if (end > tail.load(std::memory_order_acquire) + kSlots) return 0;
      if (std::min(end, kSlots) > backed.load(std::memory_order_acquire)) return 0;
    } while (!head.compare_exchange_weak(first, first + count, std::memory_order_relaxed));

    for (uint64_t i = 1; i < count; ++i) {
      const size_t offset = (i - 1) * kBytesPerSlot;
      std::memcpy(Body(first + i), static_cast<const char*>(bytes) + offset,
                  std::min(kBytesPerSlot, size - offset));
    }
    std::memcpy(Body(first), &record.time, kBytesPerSlot);
    Sequence(first).store(first + 1, std::memory_order_release);
    return first + 1;
  }

  bool IsCommitted(uint64_t slot) {
    return Sequence(slot).load(std::memory_order_acquire) == slot + 1;
  }

  // All of a slot but its sequence.
  char* Body(uint64_t slot) {
    return reinterpret_cast<char*>(&slots[slot % kSlots]) + sizeof(uint64_t);
  }

 private:
  std::atomic_ref<uint64_t> Sequence(uint64_t slot) {
    return std::atomic_ref(slots[slot % kSlots].sequence);
  }
};

}  // namespace ranktape
