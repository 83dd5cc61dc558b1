// Which files are worth recording, and what is known of those that are open.
//
// Every file that the job writes is recorded. A read is recorded if the job wrote that file, if
// its name looks like a checkpoint's, or if a fault names it. Reads and writes are added up, and
// go on the tape each time their total has doubled, and at the close.
#pragma once

#include <sys/types.h>

#include <climits>
#include <cstdint>

#include "recorder/preload/holds.h"
#include "tape/record.h"

namespace ranktape::preload {

// Longer paths are not recorded. The hooks run on the job's stacks, which can be small.
inline constexpr size_t kMaxPath = 1024;

// Brackets a call that opens a file.
class Opening {
 public:
  Opening(int folder, const char* path, int flags);
  // Passes on `fd` and errno.
  int Done(int fd);

 private:
  char path_[kMaxPath];
  bool is_candidate_ = false;
  OpenMode mode_ = OpenMode::kRead;
  uint32_t stack_ = 0;
  uint64_t began_ = 0;
  int shield_ = -1;
  int hold_ = -1;
  Visit visit_{};
};

bool IsTracked(int fd);
// Whether a fault is waiting to hold the file's writer, and doing so.
bool IsToBeHeld(int fd);
void HoldFile(int fd);

// `result` is the call's, and errno is passed on. `time` is from before a write.
ssize_t Wrote(int fd, ssize_t result, uint64_t time);
// Buffered bytes are about to reach the file, of which so many have not been counted.
void WroteUncounted(int fd, uint64_t bytes);
ssize_t Read(int fd, ssize_t result);
int Synced(int fd, int result);
// The bytes that have been counted for the file.
uint64_t BytesSoFar(int fd);
void Closing(int fd);
// dup2 was called, as for a shell's `>`: the file is followed under its new descriptor.
void Moved(int from, int to);
int Renamed(int from_folder, const char* from, int to_folder, const char* to, int result);
int Removed(int folder, const char* path, int result);

void FileFailed(const char* call, int fd, int flags, int error);
// Puts what has been added up on the tape.
void FlushFiles();
// In a forked child: the open files are the parent's.
void ForgetFiles();

}  // namespace ranktape::preload
