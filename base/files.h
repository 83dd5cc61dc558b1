// Owners for descriptors, mappings and temporary folders, and whole-file reads and writes.
#pragma once

#include <unistd.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"

namespace ranktape {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }
  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

struct Unmap {
  size_t bytes = 0;
  void operator()(void* address) const;
};
template <typename T>
using Mapping = std::unique_ptr<T, Unmap>;

enum class Access { kRead, kWrite, kCreate };
absl::StatusOr<void*> MapBytes(const std::string& path, size_t bytes, Access access);

// Shares the start of a file as a T. kCreate makes a new file of zeroes.
template <typename T>
absl::StatusOr<Mapping<T>> MapFile(const std::string& path, Access access,
                                   size_t bytes = sizeof(T)) {
  ASSIGN_OR_RETURN(void* address, MapBytes(path, bytes, access));
  return Mapping<T>(static_cast<T*>(address), Unmap{bytes});
}

// A new private folder, removed with all that it holds, also when Ctrl-C ends the process.
class TempFolder {
 public:
  // Without a parent, in $TMPDIR.
  static absl::StatusOr<TempFolder> OnDisk(const std::string& parent = "",
                                           const std::string& prefix = "ranktape");
  // On tmpfs where there is one.
  static absl::StatusOr<TempFolder> InMemory();

  TempFolder(TempFolder&& other) noexcept : path_(std::exchange(other.path_, "")) {}
  ~TempFolder();
  const std::string& path() const { return path_; }
  // Leaves it in place, and returns its path.
  std::string Keep();

 private:
  explicit TempFolder(std::string path) : path_(std::move(path)) {}
  std::string path_;
};

absl::StatusOr<std::string> ReadFile(const std::string& path);
absl::Status WriteFile(const std::string& path, std::string_view content);
bool WriteAll(int fd, std::string_view bytes);
bool IsFolder(const std::string& path);
// Makes NFS forget which names it found missing in the folder.
void RefreshFolder(const std::string& path);
// Sorted. Empty if the folder cannot be read.
std::vector<std::string> ListFolder(const std::string& path);
std::string AbsolutePath(const std::string& path);
std::string BaseName(std::string_view path);

}  // namespace ranktape
