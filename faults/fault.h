// `Fault` is one fault to inject, such as `oom rank=1 step=3 min=4MiB`, after it has been parsed.
// It has a position, which says when it fires, and an effect. plan.h parses the text, trigger.h
// decides when the position is reached, and docs/faults.md is the manual.
//
// The supervisor hands faults to the hooks inside a job through shared memory. So the struct has no
// pointers, and this header needs nothing but libc.
#pragma once

#include <fnmatch.h>

#include <cstdint>
#include <cstdio>

#include "tape/format/record.h"

namespace ranktape {

// What a replay takes the program to do when an allocation fails, as given by `then=`. A tape
// cannot show that, since the failure never happened in the recorded run.
enum class Reaction : uint8_t { kCrash, kSkipStep, kRetry, kSkipAndHold };
inline constexpr int kRetries = 3;  // How many more times kRetry tries before it crashes.

// A set of kinds, one bit each. The constants below name the kinds that are handled alike.
using FaultKinds = uint32_t;
template <typename... Kinds>
constexpr FaultKinds KindsOf(Kinds... kinds) {
  return ((FaultKinds{1} << static_cast<int>(kinds)) | ...);
}
// Faults that compare each allocation with a limit. They stay in force from their position on.
inline constexpr FaultKinds kLimits =
    KindsOf(FaultKind::kCapacity, FaultKind::kFragment, FaultKind::kLeak);
inline constexpr FaultKinds kMemoryFaults = kLimits | KindsOf(FaultKind::kOom);
// Faults that end or stop a process.
inline constexpr FaultKinds kDeaths =
    KindsOf(FaultKind::kKill, FaultKind::kFreeze, FaultKind::kExit, FaultKind::kKillHost);
// Faults that pause one process inside a file until another process has used that file.
inline constexpr FaultKinds kHolds =
    KindsOf(FaultKind::kReadDuringWrite, FaultKind::kWriteDuringRead);
inline constexpr FaultKinds kStorageErrors = KindsOf(FaultKind::kDiskFull, FaultKind::kIoError);
inline constexpr FaultKinds kFileFaults =
    kHolds | kStorageErrors | KindsOf(FaultKind::kRemoveBeforeOpen, FaultKind::kSlowWrite);
// Faults that make a rank's calls differ from those of its peers.
inline constexpr FaultKinds kCallChanges = KindsOf(FaultKind::kSkipCall, FaultKind::kExtraCall,
                                                   FaultKind::kSwapCalls, FaultKind::kChangeCall);
// Faults that make CUDA or NCCL return an error.
inline constexpr FaultKinds kCallErrors =
    KindsOf(FaultKind::kCudaError, FaultKind::kNcclError, FaultKind::kAbortComm);

// ncclInvalidUsage, which calls on an aborted communicator return.
inline constexpr int kNcclInvalidUsage = 5;
// Stands in a record where the name of the failed function would, when `cuda-error` fails a kernel.
inline constexpr char kFailedKernel[] = "a kernel";

// What is about to be done to a file, for a death with `path=`.
enum class FileChange : uint8_t { kOpen, kRename, kLink, kRemove };

struct Fault {
  static constexpr int kAnyAttempt = -1;
  static constexpr int kMaxRanges = 64;
  static constexpr int kMaxGlob = 512;
  static constexpr int kMaxName = 256;
  static constexpr uint64_t kAlways = UINT64_MAX;   // For `times`.
  static constexpr uint64_t kHalfWay = UINT64_MAX;  // For `byte`: half of the first read or write.

  FaultKind kind = FaultKind::kOom;
  // The position. The fault fires at its first chance once every condition that is given holds.
  // Most members are named after their key in the fault's text.
  //
  // `ranges` has the first and last rank of each range in `rank=`. With none, any rank or helper
  // will do.
  int range_count = 0;
  int32_t ranges[kMaxRanges][2] = {};
  int attempt = kAnyAttempt;  // How often the launcher has restarted the ranks.
  uint64_t step = 0;          // The rank has finished this many optimizer steps.
  uint64_t call = 0;          // The rank has issued this many calls.
  bool has_call = false;      // `call=` was given, even if as 0.
  char path[kMaxGlob] = {};
  char site[kMaxName] = {};
  char group[kMaxName] = {};
  Operation operation = Operation::kNone;
  uint64_t nth = 0;    // How many matching files, calls or sites pass first.
  uint64_t times = 1;  // How often it fires.
  uint64_t every = 0;  // The steps from one firing to the next.
  // The effect. docs/faults.md says which kind takes which key.
  uint64_t min_bytes = 0;
  uint64_t size = 0;      // `size=`, or `largest=` of `fragment`.
  uint64_t capacity = 0;  // 0 stands for the device's own.
  Reaction then = Reaction::kCrash;
  int code = 0;         // By kind: a signal, an exit code, an errno, or a CUDA or NCCL error.
  bool inside = false;  // A death comes inside the call or file, and not before it.
  char helper[kMaxName] = {};  // A glob for the names of the helpers to strike, in place of a rank.
  bool to_launcher = false;    // The signal goes to the rank's launcher.
  FileChange before = FileChange::kOpen;
  int per_host = 0;          // Ranks on each host, for `kill-host`. 0 puts all on one.
  uint64_t byte = kHalfWay;  // How many bytes of the file pass first.
  bool on_read = false;      // It strikes the file's reader, and not its writer.
  bool mapped = false;       // `via=mmap`: a replay's reader maps the file.
  bool is_async = false;     // `when=async`: NCCL reports the error later.
  uint64_t count = 0;        // With `dtype`, what `change-call` changes the call to.
  bool has_dtype = false;
  Dtype dtype = Dtype::kF32;
  uint64_t wait_ns = 0;  // `for=` or `wait=`.

  bool Is(FaultKinds kinds) const { return (KindsOf(kind) & kinds) != 0; }
  bool HasPath() const { return path[0] != '\0'; }
  // Whether its position has `group=` or `op=`.
  bool NamesCalls() const { return group[0] != '\0' || operation != Operation::kNone; }
  bool FiresOnFiles() const { return Is(kFileFaults) || (Is(kDeaths) && HasPath()); }
  bool FiresOnCalls() const {
    return Is(kCallChanges | kCallErrors | KindsOf(FaultKind::kStraggler)) ||
           (Is(kDeaths) && !HasPath());
  }
  // Whether it is chosen when a file is opened, but takes effect only at a later read or write of
  // that file, as `disk-full byte=1KiB` does.
  bool WaitsInFile() const {
    return FiresOnFiles() && (Is(kDeaths) ? inside : kind != FaultKind::kRemoveBeforeOpen);
  }
  // Whether it kills helper processes when a rank reaches the position, as `kill helper=uploader
  // step=3` does.
  bool KillsHelpers() const { return helper[0] != '\0' && !HasPath(); }
  bool SparesRank() const { return KillsHelpers() || to_launcher; }
  // Whether it names no rank, and so belongs to whichever rank reaches its position first.
  bool PicksRank() const { return range_count == 0 && !HasPath() && !Is(kLimits); }
  // Whether a replay drops the rest of the step after it fires.
  bool Skips() const { return then == Reaction::kSkipStep || then == Reaction::kSkipAndHold; }

  void SetRank(int rank) {
    ranges[0][0] = ranges[0][1] = rank;
    range_count = 1;
  }

  // Whether the fault applies to this rank.
  bool Names(int rank) const {
    for (int i = 0; i < range_count; ++i) {
      if (ranges[i][0] <= rank && rank <= ranges[i][1]) return true;
    }
    return range_count == 0;
  }

  // Whether `kill-host` on `rank` also kills `other`.
  bool SharesHost(int rank, int other) const {
    return per_host == 0 || (other >= 0 && rank / per_host == other / per_host);
  }

  // Whether `path=` matches the file. `*` also matches slashes, and a relative pattern may match
  // the end of a path: "ckpt/*.pt" matches "/data/ckpt/a/b.pt". False if there is no `path=`.
  bool Matches(const char* file) const {
    if (!HasPath()) return false;
    if (fnmatch(path, file, 0) == 0) return true;
    if (path[0] == '*' && path[1] == '/' && fnmatch(path + 2, file, 0) == 0) return true;
    char anywhere[kMaxGlob + 2];
    std::snprintf(anywhere, sizeof anywhere, "*/%s",
                  path + (path[0] == '.' && path[1] == '/' ? 2 : 0));
    return path[0] != '/' && fnmatch(anywhere, file, 0) == 0;
  }

  // For a read or write of `next` bytes that follows `so_far` earlier ones: how many of them pass
  // before the fault takes effect. It returns `next` if the fault's byte lies further on.
  uint64_t BytesBefore(uint64_t so_far, uint64_t next) const {
    if (byte == kHalfWay) return next / 2;
    return byte <= so_far ? 0 : byte - so_far < next ? byte - so_far : next;
  }

  // The element count that `change-call` gives a call of `own` elements. If the fault gives neither
  // a count nor a type, it is one more.
  uint64_t CountFor(uint64_t own) const { return count != 0 ? count : has_dtype ? own : own + 1; }
};

// The flags of the record that notes this fault's firing on the tape.
inline Flags FlagsOf(const Fault& fault, bool in_replay) {
  if (fault.Is(kDeaths) && !fault.SparesRank()) return kKills;
  return in_replay && fault.Skips() ? kSkips : 0;
}

}  // namespace ranktape
