// libc's FILE streams, whose own opens and writes do not pass through the exported functions.
// C++ streams open with fopen and then use the descriptor, and so does torch.save.

#include <fcntl.h>
#include <stdio_ext.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "recorder/preload/files/open_files.h"
#include "recorder/preload/files/opening.h"
#include "recorder/preload/loader/real.h"

// What _FORTIFY_SOURCE makes of the calls below.
extern "C" {
size_t __fread_chk(void*, size_t, size_t, size_t, FILE*);
size_t __fread_unlocked_chk(void*, size_t, size_t, size_t, FILE*);
}

namespace ranktape::preload {
namespace {

int FlagsOf(const char* mode) {
  if (mode[0] == 'w') return O_WRONLY | O_TRUNC;
  if (mode[0] == 'a') return O_WRONLY | O_APPEND;
  return std::strchr(mode, '+') != nullptr ? O_RDWR : O_RDONLY;
}

// fileno sets errno for a stream that has no descriptor.
int DescriptorOf(FILE* file) {
  const KeepErrno keep;
  return file != nullptr ? fileno_unlocked(file) : -1;
}

FILE* Open(FILE* (*real)(const char*, const char*), const char* path, const char* mode) {
  Opening opening(AT_FDCWD, path, FlagsOf(mode));
  FILE* file = real(opening.name(), mode);
  opening.Done(DescriptorOf(file));
  return file;
}

// Makes the stream show an injected error as its own.
void MarkFailed(FILE* file) { file->_flags |= _IO_ERR_SEEN; }

// Counts what fprintf and its kin wrote, and what is about to leave the buffer. A fault comes while
// that is still missing from the file. Returns false if the flush is to fail.
bool BeforeFlush(FILE* file, int fd) {
  if (__fpending(file) == 0) return true;
  const int error = errno;
  const bool appends = (fcntl(fd, F_GETFL) & O_APPEND) != 0;
  const off_t missing =
      std::max<off_t>(appends ? 0 : ftello(file) - static_cast<off_t>(BytesSoFar(fd)), 0);
  errno = error;
  const size_t unseen = appends ? __fpending(file) : missing;
  if (HasFault(fd, false) && BytesBeforeFault(fd, unseen) && !ApplyFault(fd)) {
    __fpurge(file);
    MarkFailed(file);
    return false;
  }
  WroteUncounted(fd, missing);
  return true;
}

// As InParts, and it goes on to the error that a short count of a stream's stands for.
template <typename Move>
size_t StreamInParts(FILE* file, int fd, bool reads, size_t bytes, Move move) {
  const auto settle = [&] {
    if (!reads) REAL(fflush)(file);
  };
  const ssize_t moved = SplitAtFault(fd, reads, bytes, move, settle);
  if (moved == static_cast<ssize_t>(bytes) || !HasFault(fd, reads) ||
      BytesBeforeFault(fd, 1) != 0 || ApplyFault(fd))
    return std::max<ssize_t>(moved, 0);
  if (moved >= 0) reads ? Read(fd, -1) : Wrote(fd, -1, 0);
  MarkFailed(file);
  return std::max<ssize_t>(moved, 0);
}

size_t Write(size_t (*real)(const void*, size_t, size_t, FILE*), const void* items, size_t size,
             size_t count, FILE* file) {
  const int fd = DescriptorOf(file);
  if (!IsTracked(fd) || size * count == 0) {
    const size_t written = real(items, size, count, file);
    if (written < count && size != 0) Untracked(fd, Kind::kWrite, -1);
    return written;
  }
  const auto part = [&](size_t offset, size_t length) -> ssize_t {
    const uint64_t time = Now();
    const size_t written = real(static_cast<const char*>(items) + offset, 1, length, file);
    Wrote(fd, written < length ? -1 : static_cast<ssize_t>(written), time);
    return written;
  };
  return StreamInParts(file, fd, false, size * count, part) / size;
}

size_t Counted(FILE* file, size_t size, size_t count, size_t result) {
  const int fd = DescriptorOf(file);
  const bool failed = result < count && ferror_unlocked(file) != 0;
  if (!IsTracked(fd)) {
    if (failed) Untracked(fd, Kind::kRead, -1);
    return result;
  }
  if (result > 0 || !failed) Read(fd, static_cast<ssize_t>(result * size));
  if (failed) Read(fd, -1);
  return result;
}

// `read(offset, size, count)` is the real function, at that offset of the job's buffer.
template <typename Call>
size_t ReadItems(FILE* file, size_t size, size_t count, Call read) {
  const int fd = DescriptorOf(file);
  if (!IsTracked(fd) || !HasFault(fd, true) || size * count == 0)
    return Counted(file, size, count, read(0, size, count));
  const auto part = [&](size_t offset, size_t length) -> ssize_t {
    return Counted(file, 1, length, read(offset, 1, length));
  };
  return StreamInParts(file, fd, true, size * count, part) / size;
}

size_t ReadPlain(size_t (*real)(void*, size_t, size_t, FILE*), void* items, size_t size,
                 size_t count, FILE* file) {
  return ReadItems(file, size, count, [&](size_t offset, size_t each, size_t number) {
    return real(static_cast<char*>(items) + offset, each, number, file);
  });
}

size_t ReadChecked(size_t (*real)(void*, size_t, size_t, size_t, FILE*), void* items, size_t room,
                   size_t size, size_t count, FILE* file) {
  return ReadItems(file, size, count, [&](size_t offset, size_t each, size_t number) {
    return real(static_cast<char*>(items) + offset, room - offset, each, number, file);
  });
}

int Flush(int (*real)(FILE*), FILE* file) {
  const int fd = DescriptorOf(file);
  const int result = !IsTracked(fd) || BeforeFlush(file, fd) ? real(file) : EOF;
  if (result != 0) IsTracked(fd) ? Wrote(fd, -1, 0) : Untracked(fd, Kind::kWrite, -1);
  return result;
}

// A null path only changes the mode of the same file.
FILE* Reopen(FILE* (*real)(const char*, const char*, FILE*), const char* path, const char* mode,
             FILE* file) {
  if (path == nullptr) return real(path, mode, file);
  if (const int fd = DescriptorOf(file); IsTracked(fd)) {
    const KeepErrno keep;
    if (__fpending(file) > 0) fflush(file);
    Closing(fd).Done(0);
  }
  Opening opening(AT_FDCWD, path, FlagsOf(mode));
  FILE* reopened = real(opening.name(), mode, file);
  opening.Done(DescriptorOf(reopened));
  return reopened;
}

}  // namespace

RANKTAPE_HOOK FILE* fopen(const char* path, const char* mode) {
  return Open(REAL(fopen), path, mode);
}
RANKTAPE_HOOK FILE* fopen64(const char* path, const char* mode) {
  return Open(REAL(fopen64), path, mode);
}

RANKTAPE_HOOK FILE* freopen(const char* path, const char* mode, FILE* file) {
  return Reopen(REAL(freopen), path, mode, file);
}
RANKTAPE_HOOK FILE* freopen64(const char* path, const char* mode, FILE* file) {
  return Reopen(REAL(freopen64), path, mode, file);
}

RANKTAPE_HOOK size_t fwrite(const void* items, size_t size, size_t count, FILE* file) {
  return Write(REAL(fwrite), items, size, count, file);
}

#undef fwrite_unlocked
RANKTAPE_HOOK size_t fwrite_unlocked(const void* items, size_t size, size_t count, FILE* file) {
  return Write(REAL(fwrite_unlocked), items, size, count, file);
}

RANKTAPE_HOOK size_t fread(void* items, size_t size, size_t count, FILE* file) {
  return ReadPlain(REAL(fread), items, size, count, file);
}

#undef fread_unlocked
RANKTAPE_HOOK size_t fread_unlocked(void* items, size_t size, size_t count, FILE* file) {
  return ReadPlain(REAL(fread_unlocked), items, size, count, file);
}

RANKTAPE_HOOK size_t __fread_chk(void* items, size_t room, size_t size, size_t count, FILE* file) {
  return ReadChecked(REAL(__fread_chk), items, room, size, count, file);
}

RANKTAPE_HOOK size_t __fread_unlocked_chk(void* items, size_t room, size_t size, size_t count,
                                          FILE* file) {
  return ReadChecked(REAL(__fread_unlocked_chk), items, room, size, count, file);
}

RANKTAPE_HOOK int fflush(FILE* file) { return Flush(REAL(fflush), file); }

RANKTAPE_HOOK int fflush_unlocked(FILE* file) { return Flush(REAL(fflush_unlocked), file); }

RANKTAPE_HOOK int fclose(FILE* file) {
  const int fd = DescriptorOf(file);
  if (!IsTracked(fd)) return REAL(fclose)(file);
  // The last bytes are written, and may fail, before the close is recorded.
  const int flushed = __fpending(file) > 0 ? fflush(file) : 0;
  const int error = errno;
  const Closing closing(fd);
  const int closed = closing.Done(REAL(fclose)(file));
  if (flushed != 0) errno = error;
  return flushed != 0 ? flushed : closed;
}

}  // namespace ranktape::preload
