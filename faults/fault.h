// A fault as plain data. It needs nothing but libc, since the hooks inside a job read it.
#pragma once

#include <fnmatch.h>

#include <cstdint>
#include <cstdio>

#include "tape/format/record.h"

namespace ranktape {

// How a replay reacts to a failed allocation.
enum class Reaction : uint8_t { kCrash, kSkipStep, kRetry, kSkipAndHold };
inline constexpr int kRetries = 3;

using FaultKinds = uint32_t;
template <typename... Kinds>
constexpr FaultKinds KindsOf(Kinds... kinds) {
  return ((FaultKinds{1} << static_cast<int>(kinds)) | ...);
}
// These compare an allocation with what the rank holds, and last from their position on.
inline constexpr FaultKinds kLimits =
    KindsOf(FaultKind::kCapacity, FaultKind::kFragment, FaultKind::kLeak);
inline constexpr FaultKinds kMemoryFaults = kLimits | KindsOf(FaultKind::kOom);
inline constexpr FaultKinds kDeaths =
    KindsOf(FaultKind::kKill, FaultKind::kFreeze, FaultKind::kExit, FaultKind::kKillHost);
inline constexpr FaultKinds kHolds =
    KindsOf(FaultKind::kReadDuringWrite, FaultKind::kWriteDuringRead);
inline constexpr FaultKinds kStorageErrors = KindsOf(FaultKind::kDiskFull, FaultKind::kIoError);
inline constexpr FaultKinds kFileFaults =
    kHolds | kStorageErrors | KindsOf(FaultKind::kRemoveBeforeOpen, FaultKind::kSlowWrite);
inline constexpr FaultKinds kCallChanges = KindsOf(FaultKind::kSkipCall, FaultKind::kExtraCall,
                                                   FaultKind::kSwapCalls, FaultKind::kChangeCall);
inline constexpr FaultKinds kCallErrors =
    KindsOf(FaultKind::kCudaError, FaultKind::kNcclError, FaultKind::kAbortComm);

// What calls on an aborted communicator return.
inline constexpr int kNcclInvalidUsage = 5;
// Stands where the name of a failed function would, for a sticky error.
inline constexpr char kFailedKernel[] = "a kernel";

struct Fault {
  static constexpr int kMaxRanges = 64;
  static constexpr int kMaxGlob = 512;
  static constexpr int kMaxName = 256;
  static constexpr uint64_t kAlways = UINT64_MAX;
  static constexpr uint64_t kHalfWay = UINT64_MAX;

  FaultKind kind = FaultKind::kOom;
  // Position. Every part that is given must have been reached.
  int range_count = 0;  // 0: any rank or helper.
  int32_t ranges[kMaxRanges][2] = {};
  uint64_t step = 0;
  uint64_t call = 0;
  bool has_call = false;
  char path[kMaxGlob] = {};
  char site[kMaxName] = {};
  char group[kMaxName] = {};
  Operation operation = Operation::kNone;
  uint64_t nth = 0;
  uint64_t times = 1;
  uint64_t every = 0;  // Steps between firings.
  // Effect. docs/faults.md says which kind has which.
  uint64_t min_bytes = 0;
  uint64_t size = 0;
  uint64_t capacity = 0;  // 0: the device's.
  Reaction then = Reaction::kCrash;
  int code = 0;  // A signal, an exit code, an errno, or a result of CUDA's or NCCL's.
  bool inside = false;
  char helper[kMaxName] = {};
  int per_host = 0;  // 0: all ranks are on one host.
  uint64_t byte = kHalfWay;
  bool on_read = false;
  bool mapped = false;
  bool is_async = false;
  uint64_t count = 0;
  bool has_dtype = false;
  Dtype dtype = Dtype::kF32;
  uint64_t wait_ns = 0;

  bool Is(FaultKinds kinds) const { return (KindsOf(kind) & kinds) != 0; }
  bool HasPath() const { return path[0] != '\0'; }
  bool NamesCalls() const { return group[0] != '\0' || operation != Operation::kNone; }
  bool FiresOnFiles() const { return Is(kFileFaults) || (Is(kDeaths) && HasPath()); }
  bool FiresOnCalls() const {
    return Is(kCallChanges | kCallErrors | KindsOf(FaultKind::kStraggler)) ||
           (Is(kDeaths) && !HasPath());
  }
  // It is chosen as a file is opened, and takes effect among that file's bytes.
  bool WaitsInFile() const {
    return FiresOnFiles() && (Is(kDeaths) ? inside : kind != FaultKind::kRemoveBeforeOpen);
  }
  // A rank's position sets it off, and other processes die.
  bool KillsHelpers() const { return helper[0] != '\0' && !HasPath(); }
  // It names no rank, and stays with the first that gets to its position.
  bool PicksRank() const { return range_count == 0 && !HasPath() && !Is(kLimits); }
  bool Skips() const { return then == Reaction::kSkipStep || then == Reaction::kSkipAndHold; }

  void SetRank(int rank) {
    ranges[0][0] = ranges[0][1] = rank;
    range_count = 1;
  }

  bool Names(int rank) const {
    for (int i = 0; i < range_count; ++i) {
      if (ranges[i][0] <= rank && rank <= ranges[i][1]) return true;
    }
    return range_count == 0;
  }

  bool SharesHost(int rank, int other) const {
    return per_host == 0 || (other >= 0 && rank / per_host == other / per_host);
  }

  // `*` crosses slashes, and a relative pattern may match the end of a path.
  bool Matches(const char* file) const {
    if (!HasPath()) return false;
    if (fnmatch(path, file, 0) == 0) return true;
    if (path[0] == '*' && path[1] == '/' && fnmatch(path + 2, file, 0) == 0) return true;
    char anywhere[kMaxGlob + 2];
    std::snprintf(anywhere, sizeof anywhere, "*/%s",
                  path + (path[0] == '.' && path[1] == '/' ? 2 : 0));
    return path[0] != '/' && fnmatch(anywhere, file, 0) == 0;
  }

  // How many of the next `next` bytes of a file pass before it takes effect. All if it comes later.
  uint64_t BytesBefore(uint64_t so_far, uint64_t next) const {
    if (byte == kHalfWay) return next / 2;
    return byte <= so_far ? 0 : byte - so_far < next ? byte - so_far : next;
  }

  // A changed call's count.
  uint64_t CountFor(uint64_t own) const { return count != 0 ? count : has_dtype ? own : own + 1; }
};

// How a firing is marked on the tape.
inline Flags FlagsOf(const Fault& fault, bool in_replay) {
  if (fault.Is(kDeaths) && !fault.KillsHelpers()) return kKills;
  return in_replay && fault.Skips() ? kSkips : 0;
}

}  // namespace ranktape
