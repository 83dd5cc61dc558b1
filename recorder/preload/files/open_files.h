// What is known of the recorded files that are open.
//
// Reads and writes are added up, and go on the tape each time their total has doubled, and at the
// close. Everything here passes errno on.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <optional>

#include "recorder/preload/files/holds.h"
#include "recorder/preload/journal.h"
#include "tape/format/record.h"

namespace ranktape::preload {

inline constexpr int kMaxDescriptors = 1 << 16;
// Each descriptor's file, from 1. Duplicates share one.
extern std::atomic<uint16_t> file_of[kMaxDescriptors];

// This is all that a socket, a pipe or an unrecorded file costs.
inline bool IsTracked(int fd) {
  return static_cast<unsigned>(fd) < kMaxDescriptors &&
         file_of[fd].load(std::memory_order_acquire) != 0 && Recording();
}

// Rust's libraries, safetensors among them, rename a temporary file by a raw system call, and then
// close it. So such a file's name is looked at again when it is closed.
struct Temporary {
  uint32_t text;  // Its path. 0: it was not created with O_EXCL.
  uint64_t path_key;
  uint64_t name_key;
};

struct Opened {
  uint32_t handle;
  bool reads;
  uint64_t time;
  uint64_t truncated;  // The file's identity, if it was opened empty.
  Firing firing;       // The fault that waits among its bytes.
  int shield;          // The fault that stays armed until the close, or -1.
  Visit visit;
  Temporary temporary;
};
// False if there is no room.
bool Track(int fd, const Opened& opened);

// Whether a fault waits among the bytes that move in this direction, or has broken the file.
bool HasFault(int fd, bool reads);
// How many of the next `count` pass before it takes effect. Nothing if it comes later.
std::optional<size_t> BytesBeforeFault(int fd, size_t count);
// Lets it take effect. Returns false, and sets errno, if the transfer is to fail.
bool MeetFault(int fd);

// `result` is the call's. `time` is from before a write.
ssize_t Wrote(int fd, ssize_t result, uint64_t time);
// The file is changing, and so many bytes of that have not been counted.
void WroteUncounted(int fd, uint64_t bytes);
ssize_t Read(int fd, ssize_t result);
void Mapped(int fd, uint64_t length);
int Synced(int fd, int result);
// The bytes that have been counted for the file.
uint64_t BytesSoFar(int fd);

// Makes a transfer of `count` bytes, in two parts if a fault lies among them. `move(offset, size)`
// moves and records a part, and returns as `write` does. `settle` comes between the parts.
template <typename Move, typename Settle>
ssize_t InParts(int fd, bool reads, size_t count, Move move, Settle settle) {
  const auto before = HasFault(fd, reads) ? BytesBeforeFault(fd, count) : std::nullopt;
  if (!before) return move(0, count);
  const ssize_t first = *before > 0 ? move(0, *before) : 0;
  if (first != static_cast<ssize_t>(*before)) return first;
  settle();
  if (!MeetFault(fd)) return first > 0 ? first : reads ? Read(fd, -1) : Wrote(fd, -1, 0);
  const ssize_t second = move(first, count - first);
  return second < 0 && first > 0 ? first : first + second;
}

// `to` has become a duplicate of `from`. `redirects`: as for a shell's `>`.
void Duplicated(int from, int to, bool redirects);

// Brackets a call that closes a tracked descriptor. Its number may be reused at once.
class Closing {
 public:
  explicit Closing(int fd);
  int Done(int result) const;

 private:
  uint32_t handle_ = 0;
  uint64_t time_ = 0;
};
// The descriptors in this range are closed, or about to be, with no result to record.
void CloseAll(unsigned first, unsigned last);

// A failure of a replay's, on the tape without the call.
void FileFailed(const char* call, int fd, int flags, int error);
// Puts what has been added up on the tape.
void FlushFiles();
// In a forked child: the open files are the parent's.
void ForgetFiles();

}  // namespace ranktape::preload
