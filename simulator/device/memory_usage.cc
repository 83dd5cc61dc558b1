#include "simulator/device/memory_usage.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>

#include "simulator/device/settings.h"

namespace ranktape::sim {
namespace {

// Live processes on one GPU. Byte i of the file is the lock of entry i.
constexpr int kEntries = 512;
constexpr int kTableLock = kEntries;

bool SetLock(int fd, int command, short type, int byte) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  while (syscall(SYS_fcntl, fd, command, &lock) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

bool LockedByAnother(int fd, int byte) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  return syscall(SYS_fcntl, fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace

MemoryUsage::MemoryUsage(int gpu) {
  std::string name = "memory-" + std::to_string(gpu);
  if (const char* host = std::getenv("RANKTAPE_SIM_HOST"))
    name += "-" + std::to_string(std::hash<std::string>()(host));
  table_ = SharedFile::Map(name, kEntries * sizeof(uint64_t));
  if (table_ == nullptr) return;
  fd_ = OpenSharedFile(name);
  // Under the table lock, so that nobody counts a dead owner's bytes as ours.
  SetLock(fd_, F_SETLKW, F_WRLCK, kTableLock);
  for (int index = 0; index < kEntries && own_ < 0; ++index) {
    if (SetLock(fd_, F_SETLK, F_WRLCK, index)) own_ = index;
  }
  if (own_ >= 0) Entry(own_) = 0;
  SetLock(fd_, F_SETLK, F_UNLCK, kTableLock);
}

bool MemoryUsage::Take(uint64_t bytes) {
  if (own_ < 0) return false;
  SetLock(fd_, F_SETLKW, F_WRLCK, kTableLock);
  const bool fits = bytes <= FreeBytes();
  if (fits) Entry(own_) += bytes;
  SetLock(fd_, F_SETLK, F_UNLCK, kTableLock);
  return fits;
}

void MemoryUsage::GiveBack(uint64_t bytes) { Entry(own_) -= bytes; }

uint64_t MemoryUsage::FreeBytes() const {
  if (own_ < 0) return 0;
  uint64_t free = GetSettings().memory_bytes;
  for (int index = 0; index < kEntries; ++index) {
    const uint64_t used = Entry(index);
    if (used != 0 && (index == own_ || LockedByAnother(fd_, index))) free -= std::min(free, used);
  }
  return free;
}

std::atomic<uint64_t>& MemoryUsage::Entry(int index) const {
  return reinterpret_cast<std::atomic<uint64_t>*>(table_->data())[index];
}

}  // namespace ranktape::sim
