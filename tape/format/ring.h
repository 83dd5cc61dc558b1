// The shared mapping that one process writes its records to, and its writing side.
//
// Any thread claims slots by advancing `head`, fills them, and commits by storing the record's
// sequence number last. So whatever was committed is in the page cache, and survives the process.
// A thread killed in between leaves a hole, which the reader skips once the process is gone.
// Slots below `tail` are on the tape and may be reused. Writers never overtake `tail`.
//
// A ring starts small and doubles as it fills. It wraps only at its final size, so a slot has the
// same place at every size.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstring>

#include "tape/format/record.h"

namespace ranktape {

// A ring's file is named by its process, in hex, and then this.
inline constexpr char kRingSuffix[] = ".ring";
// An empty file, which a process leaves in place of a ring that it could not make.
inline constexpr char kUnrecordedFile[] = "unrecorded";

struct Ring {
  static constexpr uint64_t kMagic = 0x32676e6972746b72;  // "rktring2"
  // 10 MiB: over a second of the busiest job, which the supervisor drains 50 times as often.
  static constexpr uint64_t kSlots = 1 << 17;
  // Added to `backed` when the ring can grow no further.
  static constexpr uint64_t kFinal = 1;
  // A definition's bytes follow it, in slots that are never committed themselves.
  static constexpr size_t kBytesPerSlot = sizeof(Record) - sizeof(uint64_t);
  static constexpr size_t kMaxDefinitionBytes = 8192;

  std::atomic<uint64_t> magic;
  uint64_t session;
  ProcessId process;
  std::atomic<uint64_t> lost;
  // Slots that have memory: a power of two. Touching others could raise SIGBUS.
  std::atomic<uint64_t> backed;
  std::atomic<uint64_t> abandoned;  // Holes below this slot were left by threads that exec ended.
  std::atomic<uint32_t> last_id;    // Of definitions and file handles; it outlives an exec.
  alignas(64) std::atomic<uint64_t> head;
  std::atomic<uint64_t> limit;  // `head` may go this far, as a writer last worked out.
  alignas(64) std::atomic<uint64_t> tail;
  alignas(64) Record slots[kSlots];

  static constexpr uint64_t SlotsFor(size_t bytes) {
    return 1 + (bytes + kBytesPerSlot - 1) / kBytesPerSlot;
  }
  static constexpr size_t FileBytes(uint64_t slot_count) {
    return sizeof(Ring) - (kSlots - slot_count) * sizeof(Record);
  }
  // What a ring of that size takes from /dev/shm, in whole pages.
  static constexpr size_t MemoryBytes(uint64_t slot_count) {
    return (FileBytes(slot_count) + 4095) / 4096 * 4096;
  }
  static constexpr bool Wraps(uint64_t backed) { return (backed & (kFinal | kSlots)) != 0; }

  uint64_t Size() const { return backed.load(std::memory_order_relaxed) & ~kFinal; }
  Record& At(uint64_t slot) { return slots[slot & (Size() - 1)]; }

  // Returns the sequence of the first slot, or 0 if they would pass `limit`.
  [[gnu::always_inline]] uint64_t ClaimWithinLimit(uint64_t count) {
    uint64_t first = head.load(std::memory_order_relaxed);
    do {
      if (first + count > limit.load(std::memory_order_acquire)) [[unlikely]]
        return 0;
    } while (!head.compare_exchange_weak(first, first + count, std::memory_order_relaxed));
    return first + 1;
  }

  // The same, but 0 only if there is no room.
  uint64_t Claim(uint64_t count) {
    for (;;) {
      if (const uint64_t sequence = ClaimWithinLimit(count)) return sequence;
      const uint64_t wanted = head.load() + count;
      const uint64_t now_backed = backed.load();
      const uint64_t end = (now_backed & ~kFinal) + (Wraps(now_backed) ? tail.load() : 0);
      if (wanted > end) return 0;
      // A racing thread may store an older limit, which is lower and so is safe.
      limit.store(end, std::memory_order_release);
    }
  }

  // Stores all but the sequence. A word at a time, so that a hook's record goes from registers
  // straight to the slot: copying a struct that was just built stalls the CPU.
  [[gnu::always_inline]] static void Fill(Record& slot, const Record& record) {
    slot.time = record.time;
    slot.object = record.object;
    slot.stream = record.stream;
    slot.amount = record.amount;
    StoreWord(&slot.thread, record.thread, record.stack);
    StoreWord(&slot.text, record.text, record.peer);
    StoreWord(&slot.result, record.result, record.number);
    StoreWord(&slot.kind, Join(record.kind, record.outer), record.flags);
    StoreWord(&slot.device, Join(record.device, record.operation),
              Join(record.dtype, record.reduction));
  }

  // The reader's core has the cache lines of a slot that it has read. Taking them back in time
  // keeps the next claim from waiting for them. A prefetch never faults, wherever it points.
  [[gnu::always_inline]] static void PrefetchAfter(const Record& slot) {
    constexpr uintptr_t kAhead = 16 * sizeof(Record);
#pragma GCC unroll 2
    for (uintptr_t offset = kAhead; offset < kAhead + sizeof(Record); offset += 64) {
      const uintptr_t address = reinterpret_cast<uintptr_t>(&slot) + offset;
#ifdef __x86_64__
      asm volatile("prefetchw (%0)" : : "r"(address));
#else
      __builtin_prefetch(reinterpret_cast<void*>(address), 1);
#endif
    }
  }

  static void Publish(Record& slot, uint64_t sequence) {
    std::atomic_ref(slot.sequence).store(sequence, std::memory_order_release);
  }

  // Fills the claimed slots with a record and the bytes that it defines.
  void Commit(uint64_t sequence, const Record& record, const void* bytes, size_t size) {
    for (size_t offset = 0; offset < size; offset += kBytesPerSlot) {
      std::memcpy(Body(sequence + offset / kBytesPerSlot), static_cast<const char*>(bytes) + offset,
                  std::min(kBytesPerSlot, size - offset));
    }
    Fill(At(sequence - 1), record);
    Publish(At(sequence - 1), sequence);
  }

  // Stores a record and the bytes that it defines. Returns its sequence, or 0 if there is no room.
  uint64_t TryAppend(const Record& record, const void* bytes = nullptr, size_t size = 0) {
    const uint64_t sequence = Claim(SlotsFor(size));
    if (sequence != 0) Commit(sequence, record, bytes, size);
    return sequence;
  }

  bool IsCommitted(uint64_t slot) {
    return std::atomic_ref(At(slot).sequence).load(std::memory_order_acquire) == slot + 1;
  }

  // All of a slot but its sequence.
  char* Body(uint64_t slot) { return reinterpret_cast<char*>(&At(slot)) + sizeof(uint64_t); }

 private:
  static_assert(std::endian::native == std::endian::little);

  static uint32_t Join(auto low, auto high) {
    return static_cast<uint16_t>(low) | uint32_t{static_cast<uint16_t>(high)} << 16;
  }
  static void StoreWord(void* place, uint32_t low, uint32_t high) {
    const uint64_t word = low | uint64_t{high} << 32;
    std::memcpy(place, &word, sizeof word);
  }
};

}  // namespace ranktape
