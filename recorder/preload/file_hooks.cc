// libc's calls on descriptors and paths.

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>

#include "recorder/preload/open_files.h"
#include "recorder/preload/real.h"

// What _FORTIFY_SOURCE makes of the calls below.
extern "C" {
int __open_2(const char*, int);
int __open64_2(const char*, int);
int __openat_2(int, const char*, int);
int __openat64_2(int, const char*, int);
ssize_t __read_chk(int, void*, size_t, size_t);
}

namespace ranktape::preload {
namespace {

// `write(offset, count)` writes that part of the job's bytes. A writer that is to be held stops
// half-way through them.
template <typename Write>
ssize_t WriteTracked(int fd, size_t count, Write write) {
  const auto timed = [&](size_t offset, size_t part) {
    const uint64_t time = Now();
    return Wrote(fd, write(offset, part), time);
  };
  if (count == 0 || !IsToBeHeld(fd)) return timed(0, count);
  const ssize_t first = timed(0, count / 2);
  if (first < 0) return first;
  HoldFile(fd);
  const ssize_t second = timed(first, count - first);
  return second < 0 && first > 0 ? first : first + second;
}

// For writes that cannot be split: the writer is held before them, with the file still short.
template <typename Write>
ssize_t WriteWhole(int fd, Write write) {
  if (!IsTracked(fd)) return write();
  if (IsToBeHeld(fd)) HoldFile(fd);
  const uint64_t time = Now();
  return Wrote(fd, write(), time);
}

ssize_t Counted(int fd, ssize_t result) { return IsTracked(fd) ? Read(fd, result) : result; }

// These may be called in a signal handler or after vfork, where looking them up is not safe.
auto RealWrite() { return REAL(write); }
auto RealRead() { return REAL(read); }
auto RealClose() { return REAL(close); }
auto RealDup2() { return REAL(dup2); }

__attribute__((constructor)) void LookUpEarly() {
  RealWrite();
  RealRead();
  RealClose();
  RealDup2();
}

}  // namespace

#define OPTIONAL_MODE(flags)                                        \
  mode_t mode = 0;                                                  \
  if (((flags)&O_CREAT) != 0 || ((flags)&O_TMPFILE) == O_TMPFILE) { \
    va_list rest;                                                   \
    va_start(rest, flags);                                          \
    mode = va_arg(rest, mode_t);                                    \
    va_end(rest);                                                   \
  }

// The calls that exist twice, with and without large-file support.
#define FILE_HOOKS(lfs)                                                                            \
  RANKTAPE_HOOK int open##lfs(const char* path, int flags, ...) {                                  \
    OPTIONAL_MODE(flags)                                                                           \
    Opening opening(AT_FDCWD, path, flags);                                                        \
    return opening.Done(REAL(open##lfs)(path, flags, mode));                                       \
  }                                                                                                \
  RANKTAPE_HOOK int openat##lfs(int folder, const char* path, int flags, ...) {                    \
    OPTIONAL_MODE(flags)                                                                           \
    Opening opening(folder, path, flags);                                                          \
    return opening.Done(REAL(openat##lfs)(folder, path, flags, mode));                             \
  }                                                                                                \
  RANKTAPE_HOOK int __open##lfs##_2(const char* path, int flags) {                                 \
    Opening opening(AT_FDCWD, path, flags);                                                        \
    return opening.Done(REAL(__open##lfs##_2)(path, flags));                                       \
  }                                                                                                \
  RANKTAPE_HOOK int __openat##lfs##_2(int folder, const char* path, int flags) {                   \
    Opening opening(folder, path, flags);                                                          \
    return opening.Done(REAL(__openat##lfs##_2)(folder, path, flags));                             \
  }                                                                                                \
  RANKTAPE_HOOK int creat##lfs(const char* path, mode_t mode) {                                    \
    Opening opening(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC);                                 \
    return opening.Done(REAL(creat##lfs)(path, mode));                                             \
  }                                                                                                \
  RANKTAPE_HOOK ssize_t pread##lfs(int fd, void* bytes, size_t count, off##lfs##_t at) {           \
    return Counted(fd, REAL(pread##lfs)(fd, bytes, count, at));                                    \
  }                                                                                                \
  RANKTAPE_HOOK ssize_t pwrite##lfs(int fd, const void* bytes, size_t count, off##lfs##_t at) {    \
    const auto part = [&](size_t offset, size_t size) {                                            \
      return REAL(pwrite##lfs)(fd, static_cast<const char*>(bytes) + offset, size, at + offset);   \
    };                                                                                             \
    return IsTracked(fd) ? WriteTracked(fd, count, part) : part(0, count);                         \
  }                                                                                                \
  RANKTAPE_HOOK ssize_t sendfile##lfs(int to, int from, off##lfs##_t* at, size_t count) noexcept { \
    return Counted(from,                                                                           \
                   WriteWhole(to, [&] { return REAL(sendfile##lfs)(to, from, at, count); }));      \
  }

FILE_HOOKS()
FILE_HOOKS(64)

RANKTAPE_HOOK ssize_t write(int fd, const void* bytes, size_t count) {
  const auto part = [&](size_t offset, size_t size) {
    return RealWrite()(fd, static_cast<const char*>(bytes) + offset, size);
  };
  return IsTracked(fd) ? WriteTracked(fd, count, part) : part(0, count);
}

RANKTAPE_HOOK ssize_t writev(int fd, const iovec* pieces, int count) {
  if (!IsTracked(fd) || !IsToBeHeld(fd)) {
    return WriteWhole(fd, [&] { return REAL(writev)(fd, pieces, count); });
  }
  ssize_t total = 0;
  for (int i = 0; i < count; ++i) {
    const ssize_t result = write(fd, pieces[i].iov_base, pieces[i].iov_len);
    if (result < 0) return total > 0 ? total : result;
    total += result;
    if (static_cast<size_t>(result) < pieces[i].iov_len) break;
  }
  return total;
}

RANKTAPE_HOOK ssize_t copy_file_range(int from, off64_t* from_at, int to, off64_t* to_at,
                                      size_t count, unsigned flags) {
  const auto copy = [&] { return REAL(copy_file_range)(from, from_at, to, to_at, count, flags); };
  // Callers try this first and fall back to plain writes, so its failure is none of the file's.
  if (IsTracked(to) && IsToBeHeld(to)) HoldFile(to);
  const uint64_t time = Now();
  const ssize_t result = copy();
  if (result < 0) return result;
  return Counted(from, IsTracked(to) ? Wrote(to, result, time) : result);
}

RANKTAPE_HOOK ssize_t read(int fd, void* bytes, size_t count) {
  return Counted(fd, RealRead()(fd, bytes, count));
}

RANKTAPE_HOOK ssize_t __read_chk(int fd, void* bytes, size_t count, size_t room) {
  return Counted(fd, REAL(__read_chk)(fd, bytes, count, room));
}

RANKTAPE_HOOK ssize_t readv(int fd, const iovec* pieces, int count) {
  return Counted(fd, REAL(readv)(fd, pieces, count));
}

RANKTAPE_HOOK int fsync(int fd) {
  const int result = REAL(fsync)(fd);
  return IsTracked(fd) ? Synced(fd, result) : result;
}

RANKTAPE_HOOK int fdatasync(int fd) {
  const int result = REAL(fdatasync)(fd);
  return IsTracked(fd) ? Synced(fd, result) : result;
}

RANKTAPE_HOOK int close(int fd) {
  if (IsTracked(fd)) Closing(fd);
  return RealClose()(fd);
}

RANKTAPE_HOOK int dup2(int from, int to) noexcept {
  if (from != to && IsTracked(to)) Closing(to);
  const int result = RealDup2()(from, to);
  if (result >= 0 && from != to && IsTracked(from)) Moved(from, to);
  return result;
}

RANKTAPE_HOOK int rename(const char* from, const char* to) noexcept {
  return Renamed(AT_FDCWD, from, AT_FDCWD, to, REAL(rename)(from, to));
}

RANKTAPE_HOOK int renameat(int from_folder, const char* from, int to_folder,
                           const char* to) noexcept {
  return Renamed(from_folder, from, to_folder, to,
                 REAL(renameat)(from_folder, from, to_folder, to));
}

RANKTAPE_HOOK int renameat2(int from_folder, const char* from, int to_folder, const char* to,
                            unsigned flags) noexcept {
  const int result = REAL(renameat2)(from_folder, from, to_folder, to, flags);
  // `mv` asks for no replacement first, and then renames plainly.
  return result != 0 && flags != 0 ? result : Renamed(from_folder, from, to_folder, to, result);
}

RANKTAPE_HOOK int unlink(const char* path) noexcept {
  return Removed(AT_FDCWD, path, REAL(unlink)(path));
}

RANKTAPE_HOOK int unlinkat(int folder, const char* path, int flags) noexcept {
  return Removed(folder, path, REAL(unlinkat)(folder, path, flags));
}

RANKTAPE_HOOK int remove(const char* path) noexcept {
  return Removed(AT_FDCWD, path, REAL(remove)(path));
}

}  // namespace ranktape::preload
