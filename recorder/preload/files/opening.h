// How a file comes to be on the tape: as it is opened, or later, when it fails.
#pragma once

#include <sys/types.h>

#include <cerrno>
#include <cstdint>

#include "recorder/preload/files/file_choice.h"
#include "recorder/preload/files/holds.h"
#include "tape/format/record.h"

namespace ranktape::preload {

OpenMode ModeOf(int flags);

// Brackets a call that opens a file.
class Opening {
 public:
  Opening(int folder, const char* name, int flags);
  // The name to open. A fault makes it one that cannot be found.
  const char* name() const { return firing_.Is(FaultKind::kRemoveBeforeOpen) ? "" : name_; }
  // Passes on `fd` and errno.
  int Done(int fd);

 private:
  bool FindPath();
  void MeetFaults();
  int Armed() const { return firing_.Is(kHolds) ? firing_.fault : shield_; }
  bool Follow(int fd, const struct stat* info, int error);

  int folder_;
  const char* name_;
  OpenMode mode_;
  bool is_exclusive_;
  uint64_t began_ = 0;  // 0: it is not to be recorded.
  bool has_path_ = false;
  uint32_t stack_ = 0;
  int shield_ = -1;
  Firing firing_;
  Visit visit_{};
  Path path_;
};

// Whether the disk or its server is at fault, and not the program.
constexpr bool IsStorageError(int error) {
  return error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO || error == ESTALE;
}

// A read, write or sync of a descriptor that is not tracked has failed, and errno says why. Such an
// error is recorded even for a data set, or for an inherited standard output.
void UntrackedFailed(int fd, Kind kind);

inline ssize_t Untracked(int fd, Kind kind, ssize_t result) {
  if (result < 0 && IsStorageError(errno)) UntrackedFailed(fd, kind);
  return result;
}

}  // namespace ranktape::preload
