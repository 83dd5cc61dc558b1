#include "recorder/preload/files/open_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "recorder/preload/annotations.h"
#include "recorder/preload/files/file_choice.h"
#include "recorder/preload/files/opening.h"
#include "recorder/preload/loader/real.h"
#include "recorder/preload/ranks.h"
#include "recorder/preload/stacks/stacks.h"

namespace ranktape::preload {

std::atomic<uint16_t> file_of[kMaxDescriptors];

namespace {

constexpr int kMaxFiles = 1 << 13;
// A log may be synced, or fail, at every line. After so many, only every doubling is recorded.
constexpr uint64_t kAlwaysRecorded = 8;
constexpr size_t kWholeAppend = 4096;

struct File {
  std::atomic<int> descriptors;  // 0: the entry is free.
  Opened opened;
  std::atomic<bool> awaits_fault;
  std::atomic<int> injected_error;
  std::atomic<uint64_t> total;
  std::atomic<uint64_t> recorded;
  std::atomic<uint64_t> time;    // Of the latest transfer, or 0 if that is on the tape.
  std::atomic<uint64_t> latest;  // Of the open or the latest transfer.
  std::atomic<bool> has_transferred;
  std::atomic<uint64_t> syncs;
  std::atomic<uint64_t> synced;  // The time of the latest sync, or 0 if that is on the tape.
  std::atomic<uint64_t> failures;
};

// The first stands in for a file that another thread has just closed.
constinit File files[kMaxFiles]{};
std::atomic<int> highest_file{0};
std::atomic<int> highest_descriptor{-1};

File& FileOf(int fd) { return files[file_of[fd].load(std::memory_order_acquire)]; }

void Raise(std::atomic<int>& highest, int to) {
  for (int top = highest; top < to && !highest.compare_exchange_weak(top, to);) {
  }
}

bool IsDue(std::atomic<uint64_t>& count) {
  const uint64_t number = ++count;
  return number <= kAlwaysRecorded || std::has_single_bit(number);
}

void Flush(File& file) {
  if (const uint64_t time = file.time.exchange(0)) {
    const uint64_t total = file.total;
    Emit({.time = time,
          .amount = total - std::min(total, file.recorded.exchange(total)),
          .number = file.opened.handle,
          .kind = file.opened.reads ? Kind::kRead : Kind::kWrite});
  }
  // A sync that a write has followed says nothing about the file as it is.
  if (const uint64_t time = file.synced.exchange(0); time != 0 && time >= file.latest) {
    Emit({.time = time, .number = file.opened.handle, .kind = Kind::kFsync});
  }
}

void Fail(File& file, Kind kind, int error) {
  if (!IsDue(file.failures) || !IsOwnProcess()) return;
  Flush(file);
  // A tape has sites for opens alone, so a replay could give an injected error no other.
  Emit({.stack = file.injected_error != 0 ? file.opened.firing.stack
                 : CanRecordPaths()       ? WholeStack()
                                          : 0,
        .result = error,
        .number = file.opened.handle,
        .kind = kind});
}

// Children that inherit the descriptor, mappings and putc write without passing any hook. The
// file's own size and time tell how much and until when.
void CountUnseenWrites(int fd, File& file) {
  struct stat info {};
  timespec wall{};
  if (file.opened.truncated == 0 || fstat(fd, &info) != 0 ||
      IdentityOf(info) != file.opened.truncated ||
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

[[gnu::noinline]] void FindUnseenRename(int fd, const Temporary& temporary) {
  struct stat info {};
  Path path;
  if (WasMovedAway(temporary.path_key) || !CanRecordPaths() || thread.aliases[0] != nullptr ||
      !Absolute(fd, "", 0, path) || KeyOf(std::strrchr(path, '/')) == temporary.name_key ||
      std::string_view(path).ends_with(" (deleted)") || fstat(fd, &info) != 0 ||
      info.st_nlink == 0) {
    return;
  }
  NoteChanged(path);
  Emit({.stack = WholeStack(),
        .text = temporary.text,
        .number = TextId(path),
        .kind = Kind::kRename});
}

[[gnu::noinline]] void StopInFirstWrite(int fd, uint32_t stack) {
  Path path;
  if (Absolute(fd, "", 0, path)) StopAt(FileMoment::kInFirstWrite, path, stack);
}

ssize_t Transferred(int fd, ssize_t result, uint64_t time, bool reads) {
  const KeepErrno keep;
  File& file = FileOf(fd);
  if (file.opened.reads != reads) return result;
  if (result < 0 && keep.value() != EINTR && keep.value() != EAGAIN) {
    Fail(file, reads ? Kind::kRead : Kind::kWrite, keep.value());
  }
  // Finding a file empty is worth a record, and finding its end is not.
  if (result < 0 || (result == 0 && file.has_transferred)) return result;
  file.has_transferred.store(true, std::memory_order_relaxed);
  file.latest.store(time, std::memory_order_relaxed);
  file.time.store(time, std::memory_order_relaxed);
  if ((file.total += result) >= 2 * file.recorded && IsOwnProcess()) Flush(file);
  return result;
}

}  // namespace

bool Track(int fd, const Opened& opened) {
  if (fd >= kMaxDescriptors) return false;
  for (int index = 1; index < kMaxFiles; ++index) {
    File& file = files[index];
    if (int free = 0; file.descriptors != 0 || !file.descriptors.compare_exchange_strong(free, 1))
      continue;
    file.opened = opened;
    file.awaits_fault = static_cast<bool>(opened.firing) || opened.stops;
    file.injected_error = 0;
    file.total = file.recorded = file.time = file.syncs = file.synced = file.failures = 0;
    file.latest = opened.time + 1;
    file.has_transferred = false;
    Raise(highest_file, index);
    Raise(highest_descriptor, fd);
    file_of[fd] = index;
    return true;
  }
  return false;
}

bool HasFault(int fd, bool reads) {
  const File& file = FileOf(fd);
  return (file.awaits_fault || file.injected_error != 0) && file.opened.reads == reads;
}

std::optional<size_t> BytesBeforeFault(int fd, size_t count) {
  const KeepErrno keep;
  const File& file = FileOf(fd);
  if (file.injected_error != 0) return 0;
  // Processes that share a log count on its lines being appended whole.
  if (file.opened.stops)
    return count > (file.opened.appends ? kWholeAppend : 0) ? std::optional(count / 2)
                                                            : std::nullopt;
  const Fault& fault = FaultAt(file.opened.firing.fault);
  // A reader's buffer may be far larger than the file.
  if (struct stat info{}; file.opened.reads && fstat(fd, &info) == 0)
    count = std::min<uint64_t>(count, info.st_size - std::min<uint64_t>(info.st_size, file.total));
  const uint64_t before = fault.BytesBefore(file.total, count);
  return before < count ? std::optional(before) : std::nullopt;
}

bool ApplyFault(int fd) {
  File& file = FileOf(fd);
  if (IsOwnProcess() && file.awaits_fault.exchange(false)) {
    const KeepErrno keep;
    const Firing& firing = file.opened.firing;
    Flush(file);
    if (file.opened.stops) {
      StopInFirstWrite(fd, file.opened.stack);
    } else {
      firing.Is(kHolds) ? PauseForContender(firing, fd) : Fire(firing);
    }
    if (firing.Is(kStorageErrors)) file.injected_error = FaultAt(firing.fault).code;
  }
  if (file.injected_error == 0) return true;
  annotations.outcome = RANKTAPE_FAIL;
  errno = file.injected_error;
  return false;
}

ssize_t Wrote(int fd, ssize_t result, uint64_t time) {
  return Transferred(fd, result, time, false);
}

void WroteUncounted(int fd, uint64_t bytes) {
  File& file = FileOf(fd);
  if (file.opened.reads) return;
  file.time = file.latest = Now();
  Wrote(fd, static_cast<ssize_t>(bytes), Now());
}

ssize_t Read(int fd, ssize_t result) { return Transferred(fd, result, Now(), true); }

void Mapped(int fd, uint64_t length) {
  const KeepErrno keep;
  File& file = FileOf(fd);
  ContenderMapped(file.opened.contender);
  // It shares the count of syncs, since a reader may map one window after another.
  if (!file.opened.reads || !IsDue(file.syncs) || !IsOwnProcess()) return;
  Flush(file);
  file.has_transferred = true;
  Emit({.amount = length, .number = file.opened.handle, .kind = Kind::kRead, .flags = kMapped});
}

int Synced(int fd, int result) {
  const KeepErrno keep;
  File& file = FileOf(fd);
  if (result != 0) {
    Fail(file, Kind::kFsync, keep.value());
  } else if (!IsDue(file.syncs)) {
    file.synced = Now();
  } else if (IsOwnProcess()) {
    file.synced = 0;
    Flush(file);
    Emit({.stack = CanRecordPaths() ? WholeStack() : 0,
          .number = file.opened.handle,
          .kind = Kind::kFsync});
  }
  return result;
}

uint64_t BytesSoFar(int fd) { return FileOf(fd).total; }

void Duplicated(int from, int to, bool redirects) {
  if (to >= kMaxDescriptors || !IsOwnProcess()) return;
  // The writes may come from another program, so this is the last chance for a fault.
  if (redirects && HasFault(from, false) && !FileOf(from).opened.firing.Is(kStorageErrors)) {
    ApplyFault(from);
    WroteUncounted(from, 0);
  }
  const uint16_t index = file_of[from];
  if (index == 0) return;
  ++files[index].descriptors;
  Raise(highest_descriptor, to);
  file_of[to] = index;
}

Closing::Closing(int fd) {
  if (!IsOwnProcess()) return;
  const KeepErrno keep;
  const uint16_t index = file_of[fd].exchange(0);
  File& file = files[index];
  if (index == 0) return;
  // The last descriptor keeps the entry until it has done with it.
  for (int count = file.descriptors; count > 1;) {
    if (file.descriptors.compare_exchange_weak(count, count - 1)) return;
  }
  Flush(file);
  CountUnseenWrites(fd, file);
  if (file.opened.temporary.text != 0) FindUnseenRename(fd, file.opened.temporary);
  handle_ = file.opened.handle;
  time_ = Now();
  if (file.awaits_fault.exchange(false) && file.opened.firing.Is(kHolds))
    DisarmHold(file.opened.firing.fault);
  if (file.opened.armed_early != kNoFault) DisarmHold(file.opened.armed_early);
  UnregisterContender(file.opened.contender);
  file.descriptors = 0;
}

int Closing::Done(int result) const {
  if (handle_ == 0) return result;
  const KeepErrno keep;
  // A network file system reports a failed write only now.
  if (result != 0 && IsStorageError(keep.value())) {
    Emit({.time = time_,
          .stack = CanRecordPaths() ? WholeStack() : 0,
          .result = keep.value(),
          .number = handle_,
          .kind = Kind::kWrite});
  }
  Emit({.time = time_, .number = handle_, .kind = Kind::kClose});
  return result;
}

void CloseAll(unsigned first, unsigned last) {
  for (int64_t fd = first; fd <= last && fd <= highest_descriptor; ++fd) {
    if (IsTracked(fd)) Closing(fd).Done(0);
  }
}

void FileFailed(const char* call, int fd, int flags, int error) {
  const std::string_view name = call;
  Record record{.stack = WholeStack(), .result = error, .kind = Kind::kOpen};
  if (name == "open") {
    record.text = TextId(thread.aliases[0]);
    record.peer = static_cast<int>(ModeOf(flags));
  } else if (name == "rename" || name == "link" || name == "remove") {
    record.text = TextId(thread.aliases[0]);
    record.number = name == "remove" ? 0 : TextId(thread.aliases[1]);
    record.kind = name == "rename" ? Kind::kRename : name == "link" ? Kind::kLink : Kind::kRemove;
  } else if (IsTracked(fd)) {
    record.number = FileOf(fd).opened.handle;
    record.kind = name == "write" ? Kind::kWrite : name == "read" ? Kind::kRead : Kind::kFsync;
  }
  Emit(record);
}

void FlushFiles() {
  for (int index = 1; index <= highest_file; ++index) {
    if (files[index].descriptors != 0) Flush(files[index]);
  }
}

void ForgetFiles() {
  for (int fd = highest_descriptor.exchange(-1); fd >= 0; --fd) file_of[fd] = 0;
  for (int index = highest_file.exchange(0); index > 0; --index) files[index].descriptors = 0;
  ResetAllowances();
}

}  // namespace ranktape::preload
