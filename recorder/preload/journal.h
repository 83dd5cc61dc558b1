// This process's ring, and each thread's state. Nothing here takes a lock or allocates.
#pragma once

#include <cstddef>
#include <cstdint>

#include "recorder/session.h"
#include "tape/record.h"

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
  uint64_t polled;  // The stream or event that its last record found unfinished.
};
extern constinit thread_local Thread thread __attribute__((tls_model("initial-exec")));

// Null in a process that is not being recorded.
extern Session* session;
extern char session_folder[];

inline bool Recording() { return session != nullptr && thread.muted == 0; }

// A child of vfork shares our memory until it execs, and must leave no trace in it.
bool IsOwnProcess();

// Opens the session and the ring: at start, after exec, and with `forked` in a new child.
void OpenJournal(bool forked);

// Fills in the thread, and the time if it is 0. Returns the sequence, or 0 if it was dropped.
uint64_t Emit(Record record);
void EmitReturned(uint64_t sequence, int result, uint64_t amount = 0);

uint64_t Hash(const void* bytes, size_t size);
uint32_t NewId();
// Defines a text the first time. 0 for null, for an empty one, or if there is no room.
uint32_t TextId(const char* text, size_t size = SIZE_MAX);
// The stack that was defined under `key`, or 0.
uint32_t KnownStack(uint64_t key);
uint32_t DefineStack(uint64_t key, const uint32_t* frames, size_t count);

// Makes a call with the hooks muted.
template <typename Function, typename... Arguments>
auto Muted(Function function, Arguments... arguments) {
  ++thread.muted;
  const auto result = function(arguments...);
  --thread.muted;
  return result;
}

}  // namespace ranktape::preload
