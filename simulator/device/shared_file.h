// Shared memory between the processes of a simulated job, as files in $RANKTAPE_SIM_DIR. The files
// are opened with raw system calls and not through libc, so that the recorder does not see them and
// take them for the job's own.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace ranktape::sim {

// Opens the file `name` in that folder, and creates it if need be. Writes to the descriptor append.
// Returns -1 on failure.
int OpenSharedFile(const std::string& name);

// Such a file, mapped into memory. It starts as zeros, and its pages take memory only once they are
// touched.
class SharedFile {
 public:
  // Maps the file, and creates it if need be. On failure it prints the reason and returns null. A
  // file is never made smaller, so processes that disagree about its size cannot make each other
  // fault.
  static std::unique_ptr<SharedFile> Map(const std::string& name, size_t bytes);

  // Creates the file with all its memory. Returns null, and prints nothing, if there is no room.
  static std::unique_ptr<SharedFile> Reserve(const std::string& name, size_t bytes);

  SharedFile(std::string name, std::byte* data, size_t bytes);
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  std::byte* data() const { return data_; }

  // Removes the file's name. Its memory is freed when the last process unmaps it or dies.
  void Unlink() const;

 private:
  std::string name_;
  std::byte* data_;
  size_t bytes_;
};

}  // namespace ranktape::sim
