// The code that all hooks on open, fopen and their variants share. It lets faults fire, decides
// whether the file is recorded (file_choice.h), and starts tracking it (open_files.h). A file that
// was not chosen can still reach the tape later, if the disk fails under it.
#pragma once

#include <sys/types.h>

#include <cerrno>
#include <cstdint>

#include "recorder/preload/files/file_choice.h"
#include "recorder/preload/files/holds.h"
#include "tape/format/record.h"

namespace ranktape::preload {

OpenMode ModeOf(int flags);

// Construct this before the real call, open name(), and pass the result to Done.
class Opening {
 public:
  Opening(int folder, const char* name, int flags);
  // The name to open. For a fault that removes the file, it is one that cannot be found.
  const char* name() const { return firing_.Is(FaultKind::kRemoveBeforeOpen) ? "" : name_; }
  // Records the open. It returns `fd`, and preserves errno.
  int Done(int fd);

 private:
  bool FindPath();
  void ApplyFaults();
  int Armed() const { return firing_.Is(kHolds) ? firing_.fault : armed_early_; }
  bool Follow(int fd, const struct stat* info, int error);

  int folder_;
  const char* name_;
  OpenMode mode_;
  bool is_exclusive_;
  uint64_t began_ = 0;  // When the open began, or 0 if it is not to be recorded.
  bool has_path_ = false;
  uint32_t stack_ = 0;
  int armed_early_ = -1;
  Firing firing_;
  Contender contender_{};
  Path path_;
};

// Whether the disk or its server is at fault, and not the program.
constexpr bool IsStorageError(int error) {
  return error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO || error == ESTALE;
}

// Records that a read, write or sync of an untracked descriptor has failed with errno. A storage
// error matters even on a data set, or on an inherited standard output.
void UntrackedFailed(int fd, Kind kind);

inline ssize_t Untracked(int fd, Kind kind, ssize_t result) {
  if (result < 0 && IsStorageError(errno)) UntrackedFailed(fd, kind);
  return result;
}

}  // namespace ranktape::preload
