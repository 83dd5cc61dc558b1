// Writes records from inside the job. Every hook of the preload library ends up here.
//
// Each process has one ring buffer, a file in the session's folder that it maps and that the
// supervisor drains (tape/format/ring.h). A hook checks Recording() and calls Emit. Texts and
// stacks are written once each, and records refer to them by id.
//
// This code runs inside any hook on any thread, so it takes no lock and allocates nothing.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>

#include "recorder/shared/session.h"
#include "tape/format/ring.h"

// The hooks then reach all this directly, and not through the dynamic linker's tables.
#pragma GCC visibility push(hidden)

namespace ranktape::preload {

// The recorder's state for one thread.
struct Thread {
  uint32_t id;
  // While this is above 0, hooks pass calls on without recording them. It is raised inside a hooked
  // library, because NCCL calls its own exports and CUDA's, and by ranktape_set_quiet.
  int muted;
  bool is_quiet;
  bool has_device;
  bool makes_calls;  // It has made a call on a communicator or a process group.
  bool has_site;
  // It is noting a signal, so the adapter must not be asked: its first use on a thread allocates.
  bool is_in_handler;
  uint32_t site;            // The stack that ranktape_set_site gave.
  const char* aliases[2];   // From ranktape_alias_paths.
  uint64_t polled;          // The stream or event that its last record found unfinished.
  LaunchCounter* launches;  // Once it has launched anything.
  uint64_t stamped;         // When it last read the clock for a record.
};
extern constinit thread_local Thread thread __attribute__((tls_model("initial-exec")));

// Null in a process that is not being recorded.
extern Session* session;
// The same session, but also set in a process that could not create its ring.
extern Session* mapped_session;
extern char session_folder[];
extern Ring* own_ring;
// Goes into the key of every native stack, so changing it makes all cached stacks miss. It changes
// when the same addresses may have come to mean other code, as after dlclose. It also changes in a
// forked child, whose new ring has none of its parent's stacks.
extern std::atomic<uint64_t> stack_epoch;
inline void StartNewStackEpoch() { stack_epoch += 0x632be59bd9b4e019; }
// Set by a framework whose threads work for one another, as PyTorch's autograd threads work for the
// thread that called backward().
extern std::atomic<uint32_t (*)()> find_caller_thread;

inline bool Recording() {
  return __builtin_expect(session != nullptr && thread.muted == 0, 1) != 0;
}
inline bool HasDeviceEvents() { return session != nullptr && session->has_device_events; }
inline bool WatchesFolder() { return session->watched_folder[0] != '\0'; }
inline bool HasFaults() { return __builtin_expect(session->fault_count != 0, 0) != 0; }

// False in a child of vfork, which shares our memory until it execs and must not change it.
bool IsOwnProcess();

// Maps the session and this process's ring. It is called when a program starts, also after exec,
// and with `forked` in a new child.
void OpenRingWriter(bool forked);

// Returns the id of the thread that this one works for, or 0.
inline uint32_t CallerThread() {
  const auto find = find_caller_thread.load(std::memory_order_acquire);
  return find != nullptr ? find() : 0;
}

// Returns the id that goes on this thread's records: CallerThread(), or else its own.
uint32_t ThreadOfRecord();

// The slow path of claiming room in the ring. It grows the ring, or waits if the session is
// lossless. Returns the sequence number, or 0 if the record has to be dropped.
[[gnu::cold]] uint64_t ClaimSlots(uint64_t count);

// Writes a record, filling in its thread, and its time if that is 0. Returns its sequence number,
// or 0 if it was dropped.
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

// Records the result of the call whose record has that sequence number.
[[gnu::always_inline]] inline void EmitReturned(uint64_t sequence, int result,
                                                uint64_t amount = 0) {
  if (sequence != 0)
    Emit({.object = sequence, .amount = amount, .result = result, .kind = Kind::kReturned});
}

// The same, for a call that seldom blocks. If it succeeded before the kernel's next tick, its start
// time also serves as its end time, which saves reading the precise clock again.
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

// Returns a hash that is never 0, and is the same in every process.
uint64_t Hash(const void* bytes, size_t size);
uint32_t NewId();
// Returns the id of a text, and writes the text to the ring the first time. A text that very many
// others have pushed out of the cache is written again under a new id. Returns 0 for a null or
// empty text, or if the ring has no room.
uint32_t TextId(const char* text, size_t size = SIZE_MAX);
// Returns the id of the stack that was defined under `key`, or 0.
uint32_t KnownStack(uint64_t key);
// Writes a stack, whose frames are ids of texts, and returns its id.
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
