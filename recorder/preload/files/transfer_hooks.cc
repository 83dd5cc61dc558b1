// libc's calls that read, write, map and sync a descriptor.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "recorder/preload/files/open_files.h"
#include "recorder/preload/files/opening.h"
#include "recorder/preload/loader/real.h"

// What _FORTIFY_SOURCE makes of the calls below.
extern "C" {
ssize_t __read_chk(int, void*, size_t, size_t);
ssize_t __pread_chk(int, void*, size_t, off_t, size_t);
ssize_t __pread64_chk(int, void*, size_t, off64_t, size_t);
}

namespace ranktape::preload {
namespace {

// `write(offset, count)` writes that piece of the job's bytes.
template <typename Write>
ssize_t WriteInParts(int fd, size_t count, Write write) {
  if (!IsTracked(fd)) return Untracked(fd, Kind::kWrite, write(0, count));
  const auto timed = [&](size_t offset, size_t part) {
    const uint64_t time = Now();
    return Wrote(fd, write(offset, part), time);
  };
  return SplitAtFault(fd, false, count, timed, [] {});
}

template <typename Call>
ssize_t ReadInParts(int fd, size_t count, Call read) {
  if (!IsTracked(fd)) return Untracked(fd, Kind::kRead, read(0, count));
  return SplitAtFault(
      fd, true, count, [&](size_t offset, size_t part) { return Read(fd, read(offset, part)); },
      [] {});
}

// For transfers that cannot be split: a fault comes before them. Returns whether they go ahead.
bool PassesFault(int fd, bool reads) {
  return !IsTracked(fd) || !HasFault(fd, reads) || ApplyFault(fd);
}

template <typename Write>
ssize_t WriteWhole(int fd, Write write) {
  if (!IsTracked(fd)) return Untracked(fd, Kind::kWrite, write());
  if (!PassesFault(fd, false)) return Wrote(fd, -1, 0);
  const uint64_t time = Now();
  return Wrote(fd, write(), time);
}

template <typename Call>
ssize_t ReadWhole(int fd, Call read) {
  if (!IsTracked(fd)) return Untracked(fd, Kind::kRead, read());
  return Read(fd, PassesFault(fd, true) ? read() : -1);
}

// Callers try a fast copy first and fall back to plain writes, so most failures are not the file's.
template <typename Call>
ssize_t Copy(int from, int to, Call copy) {
  if (!PassesFault(from, true)) return Read(from, -1);
  if (!PassesFault(to, false)) return Wrote(to, -1, 0);
  const uint64_t time = IsTracked(to) ? Now() : 0;
  const ssize_t result = copy();
  if (result < 0 && !IsStorageError(errno)) return result;
  if (result >= 0 && IsTracked(from)) Read(from, result);
  return time != 0 ? Wrote(to, result, time) : Untracked(to, Kind::kWrite, result);
}

int Sync(int fd, int result) {
  return IsTracked(fd) ? Synced(fd, result) : Untracked(fd, Kind::kFsync, result);
}

int Resized(int fd, int result) {
  if (result != 0 && IsTracked(fd) && IsStorageError(errno)) Wrote(fd, -1, 0);
  if (result == 0 && IsTracked(fd)) WroteUncounted(fd, 0);
  return result;
}

// These may be called in a signal handler or after vfork, where looking them up is not safe.
auto RealWrite() { return REAL(write); }
auto RealRead() { return REAL(read); }

// An allocator maps memory as it starts, before we have, and a look-up would allocate.
std::atomic<decltype(&mmap)> real_mmap{nullptr};

__attribute__((constructor)) void LookUpEarly() {
  RealWrite();
  RealRead();
  real_mmap = REAL(mmap);
}

void* Map(void* at, size_t length, int protection, int flags, int fd, off_t offset) {
  const auto real = real_mmap.load(std::memory_order_relaxed);
  void* address = real != nullptr
                      ? real(at, length, protection, flags, fd, offset)
                      : reinterpret_cast<void*>(syscall(SYS_mmap, at, length, long{protection},
                                                        long{flags}, long{fd}, offset));
  if ((flags & MAP_ANONYMOUS) != 0 || address == MAP_FAILED || !IsTracked(fd)) return address;
  Mapped(fd, length);
  // No hook sees the bytes move, so this is a fault's last chance.
  const bool writes = (protection & PROT_WRITE) != 0 && (flags & MAP_SHARED) != 0;
  if (PassesFault(fd, !writes)) return address;
  writes ? Wrote(fd, -1, 0) : Read(fd, -1);
  munmap(address, length);
  return MAP_FAILED;
}

}  // namespace

// The calls that exist twice, with and without large-file support.
#define TRANSFER_HOOKS(lfs)                                                                      \
  RANKTAPE_HOOK ssize_t pread##lfs(int fd, void* bytes, size_t count, off_t at) {                \
    return ReadInParts(fd, count, [&](size_t offset, size_t size) {                              \
      return REAL(pread##lfs)(fd, static_cast<char*>(bytes) + offset, size, at + offset);        \
    });                                                                                          \
  }                                                                                              \
  RANKTAPE_HOOK ssize_t __pread##lfs##_chk(int fd, void* bytes, size_t count, off_t at,          \
                                           size_t room) {                                        \
    return ReadWhole(fd, [&] { return REAL(__pread##lfs##_chk)(fd, bytes, count, at, room); });  \
  }                                                                                              \
  RANKTAPE_HOOK ssize_t preadv##lfs(int fd, const iovec* pieces, int count, off_t at) {          \
    return ReadWhole(fd, [&] { return REAL(preadv##lfs)(fd, pieces, count, at); });              \
  }                                                                                              \
  RANKTAPE_HOOK ssize_t pwrite##lfs(int fd, const void* bytes, size_t count, off_t at) {         \
    return WriteInParts(fd, count, [&](size_t offset, size_t size) {                             \
      return REAL(pwrite##lfs)(fd, static_cast<const char*>(bytes) + offset, size, at + offset); \
    });                                                                                          \
  }                                                                                              \
  RANKTAPE_HOOK ssize_t pwritev##lfs(int fd, const iovec* pieces, int count, off_t at) {         \
    return WriteWhole(fd, [&] { return REAL(pwritev##lfs)(fd, pieces, count, at); });            \
  }                                                                                              \
  RANKTAPE_HOOK ssize_t sendfile##lfs(int to, int from, off_t* at, size_t count) noexcept {      \
    return Copy(from, to, [&] { return REAL(sendfile##lfs)(to, from, at, count); });             \
  }                                                                                              \
  RANKTAPE_HOOK int ftruncate##lfs(int fd, off_t length) noexcept {                              \
    return Resized(fd, REAL(ftruncate##lfs)(fd, length));                                        \
  }                                                                                              \
  RANKTAPE_HOOK int fallocate##lfs(int fd, int mode, off_t at, off_t length) {                   \
    return Resized(fd, REAL(fallocate##lfs)(fd, mode, at, length));                              \
  }                                                                                              \
  /* This one returns its error, and leaves errno alone. */                                      \
  RANKTAPE_HOOK int posix_fallocate##lfs(int fd, off_t at, off_t length) {                       \
    const int error = REAL(posix_fallocate##lfs)(fd, at, length);                                \
    const KeepErrno keep;                                                                        \
    errno = error;                                                                               \
    return Resized(fd, error);                                                                   \
  }                                                                                              \
  RANKTAPE_HOOK void* mmap##lfs(void* at, size_t length, int protection, int flags, int fd,      \
                                off_t offset) noexcept {                                         \
    return Map(at, length, protection, flags, fd, offset);                                       \
  }

#define FLAGGED_VECTOR_HOOKS(suffix)                                                            \
  RANKTAPE_HOOK ssize_t preadv##suffix(int fd, const iovec* pieces, int count, off_t at,        \
                                       int flags) {                                             \
    return ReadWhole(fd, [&] { return REAL(preadv##suffix)(fd, pieces, count, at, flags); });   \
  }                                                                                             \
  RANKTAPE_HOOK ssize_t pwritev##suffix(int fd, const iovec* pieces, int count, off_t at,       \
                                        int flags) {                                            \
    return WriteWhole(fd, [&] { return REAL(pwritev##suffix)(fd, pieces, count, at, flags); }); \
  }

TRANSFER_HOOKS()
TRANSFER_HOOKS(64)
FLAGGED_VECTOR_HOOKS(2)
FLAGGED_VECTOR_HOOKS(64v2)

RANKTAPE_HOOK ssize_t write(int fd, const void* bytes, size_t count) {
  return WriteInParts(fd, count, [&](size_t offset, size_t size) {
    return RealWrite()(fd, static_cast<const char*>(bytes) + offset, size);
  });
}

RANKTAPE_HOOK ssize_t writev(int fd, const iovec* pieces, int count) {
  if (!IsTracked(fd) || !HasFault(fd, false)) {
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
  return Copy(from, to,
              [&] { return REAL(copy_file_range)(from, from_at, to, to_at, count, flags); });
}

RANKTAPE_HOOK ssize_t splice(int from, off64_t* from_at, int to, off64_t* to_at, size_t count,
                             unsigned flags) {
  return Copy(from, to, [&] { return REAL(splice)(from, from_at, to, to_at, count, flags); });
}

RANKTAPE_HOOK ssize_t read(int fd, void* bytes, size_t count) {
  return ReadInParts(fd, count, [&](size_t offset, size_t size) {
    return RealRead()(fd, static_cast<char*>(bytes) + offset, size);
  });
}

RANKTAPE_HOOK ssize_t __read_chk(int fd, void* bytes, size_t count, size_t room) {
  return ReadInParts(fd, count, [&](size_t offset, size_t size) {
    return REAL(__read_chk)(fd, static_cast<char*>(bytes) + offset, size, room - offset);
  });
}

RANKTAPE_HOOK ssize_t readv(int fd, const iovec* pieces, int count) {
  return ReadWhole(fd, [&] { return REAL(readv)(fd, pieces, count); });
}

RANKTAPE_HOOK int fsync(int fd) { return Sync(fd, REAL(fsync)(fd)); }

RANKTAPE_HOOK int fdatasync(int fd) { return Sync(fd, REAL(fdatasync)(fd)); }

}  // namespace ranktape::preload
