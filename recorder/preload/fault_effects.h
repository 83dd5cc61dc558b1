// Carries out what all injected faults have in common inside the job: recording that the fault
// fired, and killing or delaying the process. ranks.h decides when a fault fires. Effects that are
// specific to files or NCCL are in files/ and nccl/call_faults.h.
#pragma once

#include <cstdint>

#include "recorder/preload/ring_writer.h"

namespace ranktape::preload {

inline constexpr int kNoFault = -1;

inline const Fault& FaultAt(int index) { return session->faults[index].fault; }
bool AnyFault(FaultKinds kinds);

// A fault that has been chosen to fire, and where. It is false if none was chosen.
struct Firing {
  int fault = kNoFault;
  int rank = -1;
  int device = -1;
  uint32_t stack = 0;

  explicit operator bool() const { return fault != kNoFault; }
  bool Is(FaultKinds kinds) const { return fault != kNoFault && FaultAt(fault).Is(kinds); }
  bool Is(FaultKind kind) const { return Is(KindsOf(kind)); }
};

// Records that the fault fired. If the fault is a death or a delay, this also carries it out.
void Fire(const Firing& firing);
// Whether the path is below the folder that the supervisor watches.
bool IsWatched(const char* path);
// Tells the supervisor where the thread is in a watched file, and waits until it has looked.
void StopAt(FileMoment moment, const char* path, uint32_t stack);
// Records, once for each fault, that it was due at a call where it cannot apply.
void NoteRefusal(int fault);
// Whether the stack is at the site that the fault names. The supervisor is asked once for each
// stack.
bool IsSiteOf(int fault, uint32_t stack);

// Polls until the condition holds or the time is up. Returns whether it held.
template <typename Condition>
bool Await(uint64_t nanoseconds, Condition condition) {
  for (const uint64_t deadline = Now() + nanoseconds; !condition(); usleep(1000)) {
    if (Now() > deadline) return false;
  }
  return true;
}

}  // namespace ranktape::preload
