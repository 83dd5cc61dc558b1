#include "recorder/preload/open_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "recorder/preload/interpreter.h"
#include "recorder/preload/journal.h"
#include "recorder/preload/ranks.h"
#include "recorder/preload/real.h"
#include "recorder/preload/stacks.h"
#include "tape/file_names.h"

namespace ranktape::preload {
namespace {

constexpr int kMaxDescriptors = 1 << 16;

struct File {
  std::atomic<uint32_t> handle;  // 0: not tracked.
  bool reads;
  Visit visit;
  std::atomic<int> hold;  // The fault + 1.
  uint64_t truncated;     // The file's identity, if it was opened empty.
  int shield;             // The fault that stays armed until the close.
  std::atomic<uint64_t> total;
  std::atomic<uint64_t> recorded;
  std::atomic<uint64_t> time;    // Of the latest transfer, or 0 if that is on the tape.
  std::atomic<uint64_t> latest;  // Of the open or the latest transfer.
  std::atomic<bool> has_transferred;
};

File files[kMaxDescriptors];
std::atomic<int> highest{-1};

// A crash handler's own stack has no room for us, and nothing there may unwind or take a lock.
bool CanRecordPaths() {
  stack_t stack{};
  return Recording() && IsOwnProcess() && sigaltstack(nullptr, &stack) == 0 &&
         (stack.ss_flags & SS_ONSTACK) == 0;
}

// Makes the path absolute without touching the file system, which may be slow.
bool Absolute(int folder, const char* path, int alias, char (&out)[kMaxPath]) {
  if (thread.aliases[alias] != nullptr)
    return std::snprintf(out, sizeof out, "%s", thread.aliases[alias]) > 0;
  if (path == nullptr) return false;
  ssize_t size = 0;
  if (path[0] != '/' && folder == AT_FDCWD) {
    size = getcwd(out, sizeof out) != nullptr ? std::strlen(out) : -1;
  } else if (path[0] != '/') {
    char link[32];
    std::snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    size = readlink(link, out, sizeof out - 1);
  }
  if (size < 0) return false;
  if (size == 1) size = 0;
  while (*path != '\0') {
    const size_t part = std::strcspn(path, "/");
    if (size + part + 2 > sizeof out) return false;
    if (part > 1 || (part == 1 && path[0] != '.')) {
      out[size++] = '/';
      std::memcpy(out + size, path, part);
      size += part;
    }
    path += part + (path[part] != '\0' ? 1 : 0);
  }
  out[size] = '\0';
  return size > 0;
}

bool IsPlumbing(std::string_view path) {
  if (thread.aliases[0] != nullptr) return false;
  if (path.starts_with(session_folder) || path.find("/__pycache__/") != path.npos) return true;
  constexpr std::string_view kShared = "/dev/shm/";
  if (path.starts_with(kShared))
    return path.rfind('/') < kShared.size() && !LooksLikeCheckpoint(path);
  return path.starts_with("/dev/") || path.starts_with("/proc/") || path.starts_with("/sys/");
}

OpenMode ModeOf(int flags) {
  if ((flags & O_ACCMODE) == O_RDONLY) return OpenMode::kRead;
  if ((flags & (O_TRUNC | O_EXCL)) != 0) return OpenMode::kWrite;
  return (flags & O_APPEND) != 0 ? OpenMode::kAppend : OpenMode::kUpdate;
}

void Flush(File& file) {
  const uint64_t time = file.time.exchange(0);
  if (time == 0) return;
  const uint64_t total = file.total;
  Emit({.time = time,
        .amount = total - std::min(total, file.recorded.exchange(total)),
        .number = file.handle,
        .kind = file.reads ? Kind::kRead : Kind::kWrite});
}

uint64_t IdentityOf(const struct stat& info) {
  const uint64_t identity[] = {info.st_dev, info.st_ino};
  return Hash(identity, sizeof identity);
}

void RaiseHighest(int fd) {
  for (int top = highest; top < fd && !highest.compare_exchange_weak(top, fd);) {
  }
}

// Children that inherit the descriptor, mappings and putc write without passing any hook. The
// file's own size and time tell how much and until when.
void CountUnseenWrites(int fd, File& file) {
  struct stat info {};
  timespec wall{};
  if (fstat(fd, &info) != 0 || IdentityOf(info) != file.truncated ||
      static_cast<uint64_t>(info.st_size) <= file.total)
    return;
  clock_gettime(CLOCK_REALTIME, &wall);
  const int64_t age =
      (wall.tv_sec - info.st_mtim.tv_sec) * int64_t{kSecond} + wall.tv_nsec - info.st_mtim.tv_nsec;
  const uint64_t now = Now();
  file.total = info.st_size;
  file.time = std::max(file.latest.load(), now - std::clamp<int64_t>(age, 0, now));
  Flush(file);
}

ssize_t Transferred(int fd, ssize_t result, uint64_t time, bool reads) {
  const KeepErrno keep;
  File& file = files[fd];
  if (file.reads != reads || !IsOwnProcess()) return result;
  if (result < 0 && keep.value() != EINTR && keep.value() != EAGAIN) {
    Flush(file);
    Emit({.stack = WholeStack(),
          .result = keep.value(),
          .number = file.handle,
          .kind = reads ? Kind::kRead : Kind::kWrite});
  }
  // Finding a file empty is worth a record, and finding its end is not.
  if (result < 0 || (file.has_transferred.exchange(true) && result == 0)) return result;
  file.time = file.latest = time;
  if ((file.total += result) >= 2 * file.recorded) Flush(file);
  return result;
}

void EmitPaths(Kind kind, const char* path, const char* target, int error) {
  Emit({.stack = WholeStack(),
        .text = TextId(path),
        .result = error,
        .number = TextId(target),
        .kind = kind});
}

[[gnu::noinline]] void EmitRename(int from_folder, const char* from, int to_folder, const char* to,
                                  int error) {
  char path[kMaxPath];
  char target[kMaxPath];
  if (error != EFAULT && Absolute(from_folder, from, 0, path) &&
      Absolute(to_folder, to, 1, target) && !IsPlumbing(target)) {
    EmitPaths(Kind::kRename, path, target, error);
  }
}

}  // namespace

Opening::Opening(int folder, const char* path, int flags) {
  if (!Recording() || (flags & (O_DIRECTORY | O_PATH)) != 0) return;
  const KeepErrno keep;
  if (!CanRecordPaths()) return;
  LookForInterpreter();
  if (!Absolute(folder, path, 0, path_) || IsPlumbing(path_)) return;
  is_candidate_ = true;
  mode_ = ModeOf(flags);
  if (mode_ == OpenMode::kRead) {
    visit_ = BeginVisit(path_);
  } else {
    stack_ = WholeStack();
    hold_ = BeforeOpenForWriting(path_, stack_);
    if (hold_ == kNoFault && mode_ == OpenMode::kWrite) shield_ = HoldStillToCome(path_);
    if (std::max(hold_, shield_) != kNoFault) ArmHold(std::max(hold_, shield_));
  }
  began_ = Now();
}

int Opening::Done(int fd) {
  const KeepErrno keep;
  // The descriptor was closed in a way that we do not see.
  if (IsTracked(fd)) Closing(fd);
  if (!is_candidate_) return fd;
  const bool reads = mode_ == OpenMode::kRead;
  const bool is_named = !reads || thread.aliases[0] != nullptr || LooksLikeCheckpoint(path_) ||
                        IsWatchedByHold(path_);
  Record record{.time = Now(),
                .peer = static_cast<int>(mode_),
                .result = fd < 0 ? keep.value() : 0,
                .kind = Kind::kOpen};

  record.amount = record.time - began_;
  struct stat info {};
  bool tracks = fd >= 0 && fd < kMaxDescriptors && fstat(fd, &info) == 0 && S_ISREG(info.st_mode);
  record.object = IdentityOf(info);
  std::atomic<uint64_t>& written = session->written[record.object % Session::kWrittenSlots];
  if (tracks && !reads) written = record.object;
  tracks = tracks && (is_named || written == record.object);
  if (tracks || (fd < 0 && is_named)) {
    record.stack = reads ? WholeStack() : stack_;
    record.text = TextId(path_);
    record.number = tracks ? NewId() : 0;
    Emit(record);
  }
  VisitOpened(visit_, tracks);
  if (!tracks) {
    if (std::max(hold_, shield_) != kNoFault) DisarmHold(std::max(hold_, shield_));
    return fd;
  }
  File& file = files[fd];
  file.reads = reads;
  file.visit = visit_;
  file.hold = hold_ + 1;
  file.shield = shield_;
  file.truncated = mode_ == OpenMode::kWrite ? record.object : 0;
  file.total = file.recorded = file.time = 0;
  file.latest = record.time + 1;
  file.has_transferred = false;
  file.handle = record.number;
  RaiseHighest(fd);
  return fd;
}

bool IsTracked(int fd) {
  return fd >= 0 && fd < kMaxDescriptors && files[fd].handle.load(std::memory_order_acquire) != 0 &&
         Recording();
}

bool IsToBeHeld(int fd) { return files[fd].hold != 0; }

void HoldFile(int fd) {
  const KeepErrno keep;
  Flush(files[fd]);
  if (const int hold = files[fd].hold.exchange(0)) HoldWriter(hold - 1);
}

ssize_t Wrote(int fd, ssize_t result, uint64_t time) {
  return Transferred(fd, result, time, false);
}
void WroteUncounted(int fd, uint64_t bytes) {
  files[fd].time = Now();
  Wrote(fd, static_cast<ssize_t>(bytes), Now());
}
ssize_t Read(int fd, ssize_t result) { return Transferred(fd, result, Now(), true); }

int Synced(int fd, int result) {
  const KeepErrno keep;
  Flush(files[fd]);
  Emit({.stack = WholeStack(),
        .result = result != 0 ? keep.value() : 0,
        .number = files[fd].handle,
        .kind = Kind::kFsync});
  return result;
}

uint64_t BytesSoFar(int fd) { return files[fd].total; }

void Closing(int fd) {
  if (!IsOwnProcess()) return;
  const KeepErrno keep;
  File& file = files[fd];
  Flush(file);
  if (file.truncated != 0) CountUnseenWrites(fd, file);
  Emit({.number = file.handle.exchange(0), .kind = Kind::kClose});
  if (const int hold = file.hold.exchange(0)) DisarmHold(hold - 1);
  if (file.shield != kNoFault) DisarmHold(file.shield);
  EndVisit(file.visit);
}

void Moved(int from, int to) {
  if (to >= kMaxDescriptors || !IsOwnProcess()) return;
  const KeepErrno keep;
  // The writes may come from another program, so this is the last chance to hold them up.
  if (IsToBeHeld(from)) {
    HoldFile(from);
    WroteUncounted(from, 0);
  }
  std::memcpy(static_cast<void*>(&files[to]), &files[from], sizeof(File));
  files[from].handle = 0;
  RaiseHighest(to);
}

int Renamed(int from_folder, const char* from, int to_folder, const char* to, int result) {
  const KeepErrno keep;
  if (CanRecordPaths())
    EmitRename(from_folder, from, to_folder, to, result != 0 ? keep.value() : 0);
  return result;
}

int Removed(int folder, const char* name, int result) {
  const KeepErrno keep;
  char path[kMaxPath];
  if (result == 0 && CanRecordPaths() && Absolute(folder, name, 0, path) && !IsPlumbing(path)) {
    EmitPaths(Kind::kRemove, path, nullptr, 0);
  }
  return result;
}

void FileFailed(const char* call, int fd, int flags, int error) {
  const std::string_view name = call;
  if (name == "rename")
    return EmitPaths(Kind::kRename, thread.aliases[0], thread.aliases[1], error);
  if (name == "remove") return EmitPaths(Kind::kRemove, thread.aliases[0], nullptr, error);
  Record record{.stack = WholeStack(), .result = error, .kind = Kind::kOpen};
  if (name == "open") {
    record.text = TextId(thread.aliases[0]);
    record.peer = static_cast<int>(ModeOf(flags));
  } else if (IsTracked(fd)) {
    record.number = files[fd].handle;
    record.kind = name == "write" ? Kind::kWrite : name == "read" ? Kind::kRead : Kind::kFsync;
  }
  Emit(record);
}

void FlushFiles() {
  for (int fd = 0; fd <= highest; ++fd) {
    if (files[fd].handle != 0) Flush(files[fd]);
  }
}

void ForgetFiles() {
  for (int fd = highest.exchange(-1); fd >= 0; --fd) files[fd].handle = 0;
}

}  // namespace ranktape::preload
