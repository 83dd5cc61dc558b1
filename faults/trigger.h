// A fault as plain data, and the one rule for when it fires. The hooks inside a job and the model
// both ask here and supply only the effects. It needs nothing but libc.
#pragma once

#include <fnmatch.h>

#include <atomic>
#include <cstdint>
#include <cstdio>

#include "tape/record.h"

namespace ranktape {

enum class FaultKind : uint8_t { kOom, kKill, kReadDuringWrite };

// How a replay reacts to a failed allocation.
enum class Reaction : uint8_t { kCrash, kSkipStep };

struct Fault {
  static constexpr int kMaxRanges = 64;
  static constexpr int kMaxGlob = 512;

  FaultKind kind = FaultKind::kOom;
  // Position. Every part that is given must have been reached.
  int range_count = 0;  // 0: any rank or helper.
  int32_t ranges[kMaxRanges][2] = {};
  uint64_t step = 0;
  uint64_t call = 0;
  bool has_call = false;
  char path[kMaxGlob] = {};
  uint64_t nth = 0;
  // Effect.
  uint64_t min_bytes = 0;
  Reaction then = Reaction::kCrash;
  int signal = 0;
  uint64_t wait_ns = 0;  // How long a held writer waits for a reader to come.

  bool Names(int rank) const {
    for (int i = 0; i < range_count; ++i) {
      if (ranges[i][0] <= rank && rank <= ranges[i][1]) return true;
    }
    return range_count == 0;
  }

  // `*` crosses slashes, and a relative pattern may match the end of a path.
  bool Matches(const char* file) const {
    if (path[0] == '\0') return false;
    if (fnmatch(path, file, 0) == 0) return true;
    if (path[0] == '*' && path[1] == '/' && fnmatch(path + 2, file, 0) == 0) return true;
    char anywhere[kMaxGlob + 2];
    std::snprintf(anywhere, sizeof anywhere, "*/%s",
                  path + (path[0] == '.' && path[1] == '/' ? 2 : 0));
    return path[0] != '/' && fnmatch(anywhere, file, 0) == 0;
  }
};

// How a firing is marked on the tape.
inline Flags FlagsOf(const Fault& fault, bool in_replay) {
  if (fault.kind == FaultKind::kKill) return kKills;
  return in_replay && fault.then == Reaction::kSkipStep ? kSkips : 0;
}

// What a fault has seen. With `rank=`, each rank has its own; without, the job shares one.
struct Tally {
  std::atomic<uint64_t> opens{0};
  std::atomic<bool> spent{false};
};

// A point in a program at which a fault could fire.
struct Chance {
  enum Type : uint8_t { kAllocation, kCall, kStep, kOpenForWriting };
  Type type = kCall;
  int rank = -1;       // A helper's is that of its rank.
  uint64_t steps = 0;  // Finished so far.
  uint64_t calls = 0;  // Issued so far, without the one about to be made.
  uint64_t bytes = 0;
  const char* path = nullptr;
};

// Call this at every chance, in program order. It returns true at most once for each tally.
inline bool Fires(const Fault& fault, const Chance& chance, Tally& of_job, Tally& of_rank) {
  if (!fault.Names(chance.rank) || chance.steps < fault.step || chance.calls < fault.call) {
    return false;
  }
  Tally& tally = fault.range_count == 0 ? of_job : of_rank;
  const bool opens_match = chance.type == Chance::kOpenForWriting && fault.Matches(chance.path);
  const uint64_t opens = opens_match ? ++tally.opens : tally.opens.load();
  if (fault.path[0] != '\0' && opens <= fault.nth) return false;

  bool fits = false;
  switch (fault.kind) {
    case FaultKind::kOom:
      fits = chance.type == Chance::kAllocation && chance.bytes >= fault.min_bytes;
      break;
    case FaultKind::kKill:
      fits = fault.path[0] != '\0'
                 ? opens_match
                 : chance.type == Chance::kCall ||
                       (chance.type == Chance::kStep && fault.step > 0 && !fault.has_call);
      break;
    case FaultKind::kReadDuringWrite:
      fits = opens_match;
      break;
  }
  return fits && !tally.spent.exchange(true);
}

}  // namespace ranktape
