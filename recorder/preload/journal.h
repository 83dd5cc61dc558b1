// This process's ring, and each thread's state. Nothing here takes a lock or allocates.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>

#include "recorder/shared/session.h"
#include "tape/format/ring.h"

// The hooks then reach all this directly, and not through the dynamic linker's tables.
#pragma GCC visibility push(hidden)

namespace ranktape::preload {

struct Thread {
  uint32_t id;
  // Inside a hooked library, or told to be quiet. NCCL calls its own exports and CUDA's.
  int muted;
  bool is_quiet;
  bool has_device;
  bool makes_calls;
  bool has_site;
  uint32_t site;  // A stack.
  const char* aliases[2];
  uint64_t polled;   // The stream or event that its last record found unfinished.
  uint64_t stamped;  // When it last read the clock for a record.
};
extern constinit thread_local Thread thread __attribute__((tls_model("initial-exec")));

// Null in a process that is not being recorded.
extern Session* session;
// The same, but also set where the process has no ring.
extern Session* mapped_session;
extern char session_folder[];
extern Ring* own_ring;
// Part of the key of every native stack. It changes when the same addresses may have come to mean
// other code, and in a forked child, whose ring has none of its parent's stacks.
extern std::atomic<uint64_t> era;
inline void StartNewEra() { era += 0x632be59bd9b4e019; }
// Set by a framework whose threads work for one another.
extern std::atomic<uint32_t (*)()> find_caller_thread;

inline bool Recording() {
  return __builtin_expect(session != nullptr && thread.muted == 0, 1) != 0;
}
inline bool HasFaults() { return __builtin_expect(session->fault_count != 0, 0) != 0; }

// A child of vfork shares our memory until it execs, and must leave no trace in it.
bool IsOwnProcess();

// Opens the session and the ring: at start, after exec, and with `forked` in a new child.
void OpenJournal(bool forked);

// The thread that this one works for, or 0.
inline uint32_t CallerThread() {
  const auto find = find_caller_thread.load(std::memory_order_acquire);
  return find != nullptr ? find() : 0;
}

// That, or else this thread's own id.
uint32_t ThreadOfRecord();

// Grows the ring, or waits if the session is lossless. Returns 0 for a record that is dropped.
[[gnu::cold]] uint64_t ClaimSlots(uint64_t count);

// Fills in the thread, and the time if it is 0. Returns the sequence, or 0 if it was dropped.
[[gnu::always_inline]] inline uint64_t Emit(Record record) {
  record.thread = thread.id;
  if (record.thread == 0 || find_caller_thread.load(std::memory_order_relaxed) != nullptr)
      [[unlikely]]
    record.thread = ThreadOfRecord();
  thread.polled = 0;
  Ring& ring = *own_ring;
  uint64_t sequence = ring.ClaimWithinLimit(1);
  if (sequence == 0 && (sequence = ClaimSlots(1)) == 0) return 0;
  Record& slot = ring.At(sequence - 1);
  Ring::Fill(slot, record);
  Ring::PrefetchAfter(slot);
  // Last, so that the slot's cache lines arrive meanwhile. The CPU's own counter would be cheaper
  // only if read out of order, and an effect could then have an earlier time than its cause.
  if (record.time == 0) slot.time = thread.stamped = Now();
  Ring::Publish(slot, sequence);
  return sequence;
}

[[gnu::always_inline]] inline void EmitReturned(uint64_t sequence, int result,
                                                uint64_t amount = 0) {
  if (sequence != 0)
    Emit({.object = sequence, .amount = amount, .result = result, .kind = Kind::kReturned});
}

// For a call that seldom blocks. If it worked before the kernel's next tick, the time of its start
// will do for its end, which saves reading the fine clock again.
[[gnu::always_inline]] inline void EmitReturnedSoon(uint64_t sequence, int result,
                                                    uint64_t amount = 0) {
  if (sequence == 0) return;
  timespec tick{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &tick);
  const bool was_quick = result == 0 && tick.tv_sec * kSecond + tick.tv_nsec <= thread.stamped;
  Emit({.time = was_quick ? thread.stamped : 0,
        .object = sequence,
        .amount = amount,
        .result = result,
        .kind = Kind::kReturned});
}

// Never 0, and the same in every process.
uint64_t Hash(const void* bytes, size_t size);
uint32_t NewId();
// Defines a text the first time, and again under a new id if very many others have displaced it.
// 0 for null, for an empty one, or if there is no room.
uint32_t TextId(const char* text, size_t size = SIZE_MAX);
// The stack that was defined under `key`, or 0.
uint32_t KnownStack(uint64_t key);
uint32_t DefineStack(uint64_t key, const uint32_t* frames, size_t count);

// Makes a call with the hooks muted.
template <typename Function, typename... Arguments>
[[gnu::always_inline]] inline auto Muted(Function function, Arguments... arguments) {
  ++thread.muted;
  const auto result = function(arguments...);
  --thread.muted;
  return result;
}

}  // namespace ranktape::preload

#pragma GCC visibility pop
