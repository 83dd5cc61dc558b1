#include "simulator/device/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "simulator/device/settings.h"

namespace ranktape::sim {
namespace {

std::string PathOf(const std::string& name) { return GetSettings().dir + '/' + name; }

int Open(const std::string& name, int flags) {
  if (GetSettings().dir.empty()) return -1;
  return syscall(SYS_openat, AT_FDCWD, PathOf(name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | flags,
                 0600);
}

}  // namespace

int OpenSharedFile(const std::string& name) { return Open(name, O_APPEND); }

std::unique_ptr<SharedFile> SharedFile::Map(const std::string& name, size_t bytes) {
  const int fd = Open(name, 0);
  void* data = MAP_FAILED;
  // Writing one byte past the end extends the file and, unlike ftruncate, never shortens it.
  // It cannot land in data that matters: only a job that is about to fail disagrees on `bytes`.
  if (fd >= 0 && syscall(SYS_pwrite64, fd, "", 1, bytes) == 1) {
    data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
  }
  const int error = errno;
  if (fd >= 0) syscall(SYS_close, fd);
  if (data == MAP_FAILED) {
    std::fprintf(stderr, "ranktape simulator: cannot map %s: %s\n", PathOf(name).c_str(),
                 std::strerror(error));
    return nullptr;
  }
  return std::make_unique<SharedFile>(name, static_cast<std::byte*>(data), bytes);
}

std::unique_ptr<SharedFile> SharedFile::Reserve(const std::string& name, size_t bytes) {
  const int fd = Open(name, 0);
  if (fd < 0) return nullptr;
  // Everything else in the folder takes its pages as it touches them, and must still find some.
  struct statfs space {};
  const bool has_room = fstatfs(fd, &space) == 0 &&
                        (space.f_blocks == 0 || bytes <= space.f_bavail * space.f_bsize / 2) &&
                        syscall(SYS_fallocate, fd, 0, 0, bytes + 1) == 0;
  syscall(SYS_close, fd);
  if (has_room) return Map(name, bytes);
  syscall(SYS_unlinkat, AT_FDCWD, PathOf(name).c_str(), 0);
  return nullptr;
}

SharedFile::SharedFile(std::string name, std::byte* data, size_t bytes)
    : name_(std::move(name)), data_(data), bytes_(bytes) {}

SharedFile::~SharedFile() { munmap(data_, bytes_); }

void SharedFile::Unlink() const { syscall(SYS_unlinkat, AT_FDCWD, PathOf(name_).c_str(), 0); }

}  // namespace ranktape::sim
