#include "recorder/shared/safe_reader.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace ranktape {

// The kernel refuses to copy a bad address into a pipe. process_vm_readv would do too, but
// containers often forbid it. The calls are raw so that they pass by the recorder's file hooks.

SafeReader::SafeReader() { syscall(SYS_pipe2, pipe_.data(), O_CLOEXEC | O_NONBLOCK); }

SafeReader::~SafeReader() {
  for (const int fd : pipe_) {
    if (fd >= 0) syscall(SYS_close, fd);
  }
}

bool SafeReader::Copy(uintptr_t from, void* to, size_t bytes) const {
  const auto written = syscall(SYS_write, pipe_[1], from, bytes);
  return written > 0 && syscall(SYS_read, pipe_[0], to, bytes) == static_cast<ssize_t>(bytes);
}

}  // namespace ranktape
