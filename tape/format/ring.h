// The ring buffer that carries one process's records from the job to the supervisor. This file has
// its layout and its writing side, which runs inside the job. ring_reader.h has the reading side.
//
// A ring is a file on tmpfs that both processes map. So a record survives even a SIGKILL of the
// job, and a slow or full disk never stalls the job. Any thread can write without a lock:
//
// - It claims slots by advancing `head`.
// - It fills them.
// - It commits by storing the record's sequence number, which is its slot's number plus one.
//
// A thread that is killed before it commits leaves a hole. The reader waits at a hole while the
// process lives, and skips it afterwards. The reader advances `tail` past the slots that it is done
// with, and writers never come round to a slot that `tail` has not passed.
//
// A ring starts small, so that short-lived processes cost little, and doubles as it fills. It wraps
// around only once it has its final size, so growing never moves a record.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstring>

#include "tape/format/record.h"

namespace ranktape {

// A ring's file is named by its ProcessId in hex, followed by this suffix.
inline constexpr char kRingSuffix[] = ".ring";
// A process that cannot create its ring leaves an empty file of this name, so that the supervisor
// knows that something went unrecorded.
inline constexpr char kUnrecordedFile[] = "unrecorded";

struct Ring {
  static constexpr uint64_t kMagic = 0x32676e6972746b72;  // "rktring2"
  // The largest size, which is 10 MiB. That holds over a second of the busiest job's records, and
  // the supervisor drains the ring 50 times a second.
  static constexpr uint64_t kSlots = 1 << 17;
  // A bit that is set in `backed` when a ring cannot grow any further.
  static constexpr uint64_t kFinal = 1;
  // A record that defines a text or a stack is followed by its bytes, so many in each slot. Those
  // slots leave their sequence field alone, and so never look committed.
  static constexpr size_t kBytesPerSlot = sizeof(Record) - sizeof(uint64_t);
  static constexpr size_t kMaxDefinitionBytes = 8192;

  std::atomic<uint64_t> magic;
  uint64_t session;  // Equal to the session in the header of the tape that it belongs to.
  ProcessId process;
  std::atomic<uint64_t> lost;  // How many records the process has had to drop.
  // How many slots have memory behind them: a power of two, perhaps with kFinal. Touching a slot
  // beyond them could raise SIGBUS.
  std::atomic<uint64_t> backed;
  // Holes below this slot were left by threads that an exec ended, so the reader may skip them.
  std::atomic<uint64_t> abandoned;
  // The last id given to a definition or a file handle. It is kept here to survive an exec.
  std::atomic<uint32_t> last_id;
  alignas(64) std::atomic<uint64_t> head;  // The number of the next slot to claim. It never wraps.
  // How far `head` may go. It is cached here, so that a claim need not read the reader's `tail`.
  std::atomic<uint64_t> limit;
  alignas(64) std::atomic<uint64_t> tail;  // The slots before this one may be used again.
  alignas(64) Record slots[kSlots];

  // The slots for one record that is followed by `bytes` bytes.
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
  // Whether a ring with this value of `backed` has its final size.
  static constexpr bool Wraps(uint64_t backed) { return (backed & (kFinal | kSlots)) != 0; }

  uint64_t Size() const { return backed.load(std::memory_order_relaxed) & ~kFinal; }
  Record& At(uint64_t slot) { return slots[slot & (Size() - 1)]; }

  // Claims `count` slots, and returns the sequence number of the first. Returns 0 if they would
  // pass `limit`, which may be out of date. This is the hooks' fast path.
  [[gnu::always_inline]] uint64_t ClaimWithinLimit(uint64_t count) {
    uint64_t first = head.load(std::memory_order_relaxed);
    do {
      if (first + count > limit.load(std::memory_order_acquire)) [[unlikely]]
        return 0;
    } while (!head.compare_exchange_weak(first, first + count, std::memory_order_relaxed));
    return first + 1;
  }

  // Does the same, but brings `limit` up to date. So it returns 0 only if the ring is really full.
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

  // Stores all of a record but its sequence number. It stores a word at a time, so that a hook's
  // record goes from registers straight to the slot. Copying a struct that was just built would
  // stall the CPU.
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

  // Prefetches a slot further on for writing. The reader's core holds the cache lines of the slots
  // that it has read, and a later claim would otherwise wait to get them back. A prefetch never
  // faults, so the address may lie beyond the ring.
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

  // Commits a filled slot: from here on the reader may take it.
  static void Publish(Record& slot, uint64_t sequence) {
    std::atomic_ref(slot.sequence).store(sequence, std::memory_order_release);
  }

  // Fills the claimed slots with a record and the bytes that it defines, and commits them.
  void Commit(uint64_t sequence, const Record& record, const void* bytes, size_t size) {
    for (size_t offset = 0; offset < size; offset += kBytesPerSlot) {
      std::memcpy(Body(sequence + offset / kBytesPerSlot), static_cast<const char*>(bytes) + offset,
                  std::min(kBytesPerSlot, size - offset));
    }
    Fill(At(sequence - 1), record);
    Publish(At(sequence - 1), sequence);
  }

  // Claims and commits in one call. Returns the record's sequence number, or 0 if the ring is full.
  uint64_t TryAppend(const Record& record, const void* bytes = nullptr, size_t size = 0) {
    const uint64_t sequence = Claim(SlotsFor(size));
    if (sequence != 0) Commit(sequence, record, bytes, size);
    return sequence;
  }

  bool IsCommitted(uint64_t slot) {
    return std::atomic_ref(At(slot).sequence).load(std::memory_order_acquire) == slot + 1;
  }

  // The bytes of a slot after its sequence number.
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
