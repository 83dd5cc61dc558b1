#include "recorder/preload/files/opening.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

#include "recorder/preload/annotations.h"
#include "recorder/preload/files/open_files.h"
#include "recorder/preload/loader/real.h"
#include "recorder/preload/ranks.h"
#include "recorder/preload/ring_writer.h"
#include "recorder/preload/stacks/interpreter.h"
#include "recorder/preload/stacks/stacks.h"

namespace ranktape::preload {

OpenMode ModeOf(int flags) {
  if ((flags & O_ACCMODE) == O_RDONLY) return OpenMode::kRead;
  if ((flags & (O_TRUNC | O_EXCL)) != 0) return OpenMode::kWrite;
  return (flags & O_APPEND) != 0 ? OpenMode::kAppend : OpenMode::kUpdate;
}

Opening::Opening(int folder, const char* name, int flags)
    : folder_(folder), name_(name), mode_(ModeOf(flags)), is_exclusive_((flags & O_EXCL) != 0) {
  if (!Recording() || (flags & (O_DIRECTORY | O_PATH)) != 0) return;
  const KeepErrno keep;
  LookForInterpreter();
  // Only a fault needs the path beforehand. Afterwards, most reads turn out to need none.
  if (HasFaults() || WatchesFolder()) {
    if (!FindPath()) return;
    if (mode_ != OpenMode::kRead && IsWatched(path_))
      StopAt(FileMoment::kBeforeOpen, path_, stack_);
    ApplyFaults();
  }
  began_ = Now();
}

void Opening::ApplyFaults() {
  const bool reads = mode_ == OpenMode::kRead;
  if (!reads ||
      (AnyFault(kFileFaults | kDeaths) && syscall(SYS_faccessat, folder_, name_, F_OK) == 0))
    firing_ = BeforeOpen(path_, reads, stack_);
  if (firing_.Is(FaultKind::kRemoveBeforeOpen)) annotations.outcome = RANKTAPE_FAIL;
  if (!firing_.Is(kHolds)) contender_ = RegisterContender(path_, reads);
  if (!firing_ && mode_ == OpenMode::kWrite) armed_early_ = HoldStillToCome(path_);
  if (Armed() != kNoFault) ArmHold(Armed());
}

bool Opening::FindPath() {
  has_path_ = CanRecordPaths() && Absolute(folder_, name_, 0, path_) && !IsIgnoredPath(path_);
  if (has_path_ && mode_ != OpenMode::kRead) stack_ = WholeStack();
  return has_path_;
}

int Opening::Done(int fd) {
  const KeepErrno keep;
  // The descriptor was closed in a way that we do not see.
  if (IsTracked(fd)) Closing(fd).Done(0);
  if (began_ == 0) return fd;
  struct stat info {};
  const bool is_file =
      fd >= 0 ? fstat(fd, &info) == 0 && S_ISREG(info.st_mode) : keep.value() != EFAULT;
  const bool tracks = is_file && Follow(fd, fd >= 0 ? &info : nullptr, keep.value());
  if (tracks) return fd;
  ContenderOpened(contender_, false);
  if (Armed() != kNoFault) DisarmHold(Armed());
  return fd;
}

// Records the open if it is wanted, and returns whether the descriptor is now tracked.
bool Opening::Follow(int fd, const struct stat* info, int error) {
  const bool reads = mode_ == OpenMode::kRead;
  if (!has_path_ && reads && !MayWantRead(name_, info)) return false;
  Record record{.time = Now(), .peer = static_cast<int>(mode_), .kind = Kind::kOpen};
  if (!has_path_ && !FindPath()) return false;
  if (!(reads             ? WantsRead(path_, info, stack_)
        : info != nullptr ? WantsChange(path_, stack_)
                          : WantsFailure(path_, stack_))) {
    return false;
  }
  record.amount = record.time - std::min(began_, record.time);
  record.stack = stack_;
  record.text = TextId(path_);
  if (info == nullptr) {
    record.result = error;
    Emit(record);
    return false;
  }
  record.object = IdentityOf(*info);
  record.number = NewId();
  if (!reads) NoteChanged(path_, record.object);
  Emit(record);
  ContenderOpened(contender_, true);
  Temporary temporary{};
  if (is_exclusive_ && thread.aliases[0] == nullptr) {
    temporary = {record.text, KeyOf(path_), KeyOf(std::strrchr(path_, '/'))};
  }
  const bool stops = !reads && IsWatched(path_) && !firing_;
  if (stops) StopAt(FileMoment::kOpened, path_, stack_);
  const bool tracks =
      Track(fd, {.handle = record.number,
                 .reads = reads,
                 .time = record.time,
                 .truncated = mode_ == OpenMode::kWrite ? record.object : 0,
                 .firing = firing_ && FaultAt(firing_.fault).WaitsInFile() ? firing_ : Firing(),
                 .armed_early = armed_early_,
                 .contender = contender_,
                 .temporary = temporary,
                 .stops = stops,
                 .appends = mode_ == OpenMode::kAppend,
                 .stack = stack_});
  if (tracks) return true;
  Emit({.number = record.number, .kind = Kind::kClose});
  Emit({.text = TextId("too many files were open at once to follow them all"),
        .kind = Kind::kNotice});
  return false;
}

void UntrackedFailed(int fd, Kind kind) {
  const KeepErrno keep;
  struct stat info {};
  Path path;
  if (!CanRecordPaths() || fstat(fd, &info) != 0 || !S_ISREG(info.st_mode) ||
      !Absolute(fd, "", 0, path) || IsIgnoredPath(path)) {
    return;
  }
  const uint32_t stack = WholeStack();
  if (!WantsFailure(path, stack)) return;
  const uint32_t handle = NewId();
  Emit({.object = IdentityOf(info),
        .stack = stack,
        .text = TextId(path),
        .peer = static_cast<int>(kind == Kind::kRead ? OpenMode::kRead : OpenMode::kAppend),
        .number = handle,
        .kind = Kind::kOpen});
  Emit({.stack = stack, .result = keep.value(), .number = handle, .kind = kind});
  Emit({.number = handle, .kind = Kind::kClose});
}

}  // namespace ranktape::preload
