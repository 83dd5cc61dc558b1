// Tracks the recorded files that a process has open, by descriptor, and applies faults to their
// reads and writes. opening.h starts the tracking.
//
// A job may make millions of small writes, so their sizes are added up. A record is written each
// time that the total has doubled, and when the file is closed. Every function here preserves
// errno, unless it says otherwise.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <optional>

#include "recorder/preload/files/holds.h"
#include "recorder/preload/ring_writer.h"
#include "tape/format/record.h"

namespace ranktape::preload {

inline constexpr int kMaxDescriptors = 1 << 16;
// For each descriptor, the index of its tracked file, or 0. Duplicated descriptors share an index.
extern std::atomic<uint16_t> file_of[kMaxDescriptors];

// This test is all that a socket, a pipe or an unrecorded file pays for being hooked.
inline bool IsTracked(int fd) {
  return static_cast<unsigned>(fd) < kMaxDescriptors &&
         file_of[fd].load(std::memory_order_acquire) != 0 && Recording();
}

// The original name of a file that may be a temporary one. Rust libraries such as safetensors
// rename such a file by a raw system call, which no hook sees, and then close it. So its name is
// checked again when it is closed.
struct Temporary {
  uint32_t text;  // The id of its path, or 0 if it was not created with O_EXCL.
  uint64_t path_key;
  uint64_t name_key;
};

// What is known about a file when it has just been opened.
struct Opened {
  uint32_t handle;  // The number by which later records refer to this open.
  bool reads;
  uint64_t time;
  uint64_t truncated;  // The file's identity, if it was opened empty.
  Firing firing;       // The fault that will strike in the middle of this file.
  int armed_early;     // The fault from HoldStillToCome, which stays armed until the close, or -1.
  Contender contender;
  Temporary temporary;
  bool stops;  // It is watched, and its first write stops half-way, as for a fault.
  bool appends;
  uint32_t stack;
};
// Starts to track the descriptor. Returns false if the table has no room.
bool Track(int fd, const Opened& opened);

// Whether a fault has yet to strike this file's reads or writes, or has made them fail for good.
bool HasFault(int fd, bool reads);
// Returns how many of the next `count` bytes pass before the fault, or nothing if it comes later.
std::optional<size_t> BytesBeforeFault(int fd, size_t count);
// Lets the fault strike. If the transfer is to fail, it sets errno and returns false.
bool ApplyFault(int fd);

// Counts a write, and returns its `result`. `time` was read before the write began.
ssize_t Wrote(int fd, ssize_t result, uint64_t time);
// Notes that the file is being written, and counts `bytes` that Wrote has not seen.
void WroteUncounted(int fd, uint64_t bytes);
ssize_t Read(int fd, ssize_t result);
void Mapped(int fd, uint64_t length);
int Synced(int fd, int result);
// The bytes that have been counted for the file.
uint64_t BytesSoFar(int fd);

// Reads or writes `count` bytes. If a fault lies among them, it transfers the bytes before the
// fault, calls `settle` (to flush a stream), applies the fault, and then transfers the rest.
// `move(offset, size)` must transfer and count one piece, and return as `write` does.
template <typename Move, typename Settle>
ssize_t SplitAtFault(int fd, bool reads, size_t count, Move move, Settle settle) {
  const auto before = HasFault(fd, reads) ? BytesBeforeFault(fd, count) : std::nullopt;
  if (!before) return move(0, count);
  const ssize_t first = *before > 0 ? move(0, *before) : 0;
  if (first != static_cast<ssize_t>(*before)) return first;
  settle();
  if (!ApplyFault(fd)) return first > 0 ? first : reads ? Read(fd, -1) : Wrote(fd, -1, 0);
  const ssize_t second = move(first, count - first);
  return second < 0 && first > 0 ? first : first + second;
}

// Notes that `to` has become a duplicate of `from`. `redirects` is set for a duplicate such as a
// shell makes for `>`.
void Duplicated(int from, int to, bool redirects);

// Construct this before a call that closes a tracked descriptor, and pass the result to Done. The
// descriptor is forgotten first, because another thread may reuse its number at once.
class Closing {
 public:
  explicit Closing(int fd);
  int Done(int result) const;

 private:
  uint32_t handle_ = 0;
  uint64_t time_ = 0;
};
// Stops tracking the descriptors in this range, which are being closed with no result to record.
void CloseAll(unsigned first, unsigned last);

// Implements ranktape_file_failed: records a failure for a replay, without making the call.
void FileFailed(const char* call, int fd, int flags, int error);
// Records the byte counts that have been added up and not yet written.
void FlushFiles();
// Call this in a forked child, where the tracked files are the parent's.
void ForgetFiles();

}  // namespace ranktape::preload
