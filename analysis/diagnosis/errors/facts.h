// The facts that a finding can state about one process: a call of its own that failed, how it
// ended, and what filled its GPU. The checks in this folder fill them in, and
// report/sentences/errors.cc turns each into one sentence. finding.h explains the fields that facts
// have in common.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "tape/job/action.h"

namespace ranktape::fact {

// What a program did after one of its calls had failed.
enum class Reaction : uint8_t {
  kNone,         // Nothing shows that it handled the error.
  kWentOn,       // It handled the error and kept running.
  kSkippedStep,  // An injected fault made it skip the rest of the step.
};

// An allocation of GPU memory failed.
struct AllocationFailed {
  size_t program = 0;
  uint64_t bytes = 0;
  TextId site = 0;
  Reaction reaction = Reaction::kNone;
  bool operator==(const AllocationFailed&) const = default;
};

// Opening, reading, writing or moving a file failed with an errno.
struct FileCallFailed {
  size_t program = 0;
  int os_error = 0;
  std::string path;  // It may come from an exception's message, and so has no TextId.
  TextId site = 0;
  Reaction reaction = Reaction::kNone;
  bool operator==(const FileCallFailed&) const = default;
};

// A function of CUDA or NCCL returned an error code.
struct LibraryCallFailed {
  size_t program = 0;
  bool is_nccl = false;
  int result = 0;
  TextId function = 0;
  TextId site = 0;
  Reaction reaction = Reaction::kNone;
  TextId reason = 0;  // NCCL's own words.
  bool operator==(const LibraryCallFailed&) const = default;
};

// Members of one NCCL group use the same GPU, which NCCL refuses.
struct RanksShareGpu {
  std::vector<Rank> ranks;
  std::string gpu;
  bool operator==(const RanksShareGpu&) const = default;
};

// The call that failed was made during the capture of a CUDA graph, which forbids it.
struct ForbiddenInCapture {
  TextId thread = 0;  // The thread that made the call. 0 is the main thread.
  TextId capturing_thread = 0;
  TextId capture_site = 0;
  bool operator==(const ForbiddenInCapture&) const = default;
};

// An exception ended a thread, and its process lived on.
struct ThreadDied {
  size_t program = 0;
  TextId exception = 0;
  TextId site = 0;
  bool operator==(const ThreadDied&) const = default;
};

// A program failed. Its `End` in the job has the signal, exit code or exception.
struct ProgramFailed {
  size_t program = 0;
  TextId site = 0;
  bool is_last_seen = false;  // `site` is only that of its last recorded action.
  bool operator==(const ProgramFailed&) const = default;
};

// The rank handled a SIGTERM, and then exited by itself.
struct Preempted {
  size_t program = 0;
  TextId saved = 0;  // The last file that any rank wrote after it, if one did.
  bool operator==(const Preempted&) const = default;
};

// A rank's process exited while the rank was still joining a group, so another thread ended it.
struct ExitedWhileJoining {
  ProgramFailed failure;
  bool operator==(const ExitedWhileJoining&) const = default;
};

// The program of the fact before this one then failed.
struct ThenFailed {
  size_t program = 0;
  bool operator==(const ThenFailed&) const = default;
};

// The exception of the fact before this one reports that some other rank is gone or late.
struct ErrorBlamesPeer {
  bool operator==(const ErrorBlamesPeer&) const = default;
};

// The CUDA error was one that fails all later work on the device, and no step followed it.
struct DeviceUnusable {
  bool operator==(const DeviceUnusable&) const = default;
};

// After the first failed allocation, `count` more failed, and no step followed them.
struct AllocationsKeptFailing {
  size_t count = 0;
  bool holds_first_try = false;  // The tensors of the first failed batch were never freed.
  bool operator==(const AllocationsKeptFailing&) const = default;
};

// The rank read this file after its last step, and then failed with a shape error.
struct LoadedBeforeFailure {
  TextId path = 0;
  TextId site = 0;
  bool operator==(const LoadedBeforeFailure&) const = default;
};

// The ranks loaded optimizer or module state whose shape differs from its parameter's.
struct LoadedWrongShape {
  std::vector<Rank> ranks;
  TextId site = 0;
  TextId path = 0;  // The file that was read just before, or 0.
  bool operator==(const LoadedWrongShape&) const = default;
};

// The state that does not fit, with its type and its parameter's, such as "f32[64,20]".
struct StateShapes {
  TextId name = 0;
  TextId type = 0;
  TextId parameter_type = 0;
  bool operator==(const StateShapes&) const = default;
};

// The request would have fitted beside the live bytes, had the cached bytes been in one piece.
struct MemoryFragmented {
  uint64_t live = 0;
  uint64_t cached = 0;
  bool operator==(const MemoryFragmented&) const = default;
};

// Each of the last `steps` steps ended with more live memory than the one before it.
struct MemoryGrew {
  uint64_t bytes_per_step = 0;
  size_t steps = 0;
  std::string site;  // The line that left the most behind. Empty if unknown.
  bool operator==(const MemoryGrew&) const = default;
};

// The device had no room for the request.
struct DeviceFull {
  uint64_t request = 0;
  uint64_t live = 0;
  uint64_t capacity = 0;
  bool operator==(const DeviceFull&) const = default;
};

// The ranks allocated on a GPU that belongs to the rank `device`.
struct OthersFilledDevice {
  std::vector<Rank> ranks;
  uint64_t bytes = 0;
  Rank device = 0;
  TextId site = 0;
  bool operator==(const OthersFilledDevice&) const = default;
};

using AboutErrors =
    std::variant<AllocationFailed, FileCallFailed, LibraryCallFailed, ForbiddenInCapture,
                 ThreadDied, ProgramFailed, Preempted, ExitedWhileJoining, ThenFailed,
                 ErrorBlamesPeer, DeviceUnusable, AllocationsKeptFailing, LoadedBeforeFailure,
                 LoadedWrongShape, StateShapes, MemoryFragmented, MemoryGrew, DeviceFull,
                 OthersFilledDevice, RanksShareGpu>;

}  // namespace ranktape::fact
