// Files in $RANKTAPE_SIM_DIR, through which the processes of a job meet. They are reached by raw
// system calls, so that a recorder does not take them for the job's own files.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace ranktape::sim {

// Opens or creates `name`; writes append. Returns -1 on failure.
int OpenSharedFile(const std::string& name);

// A mapped file that starts as zeros. Pages take memory only once they are touched.
class SharedFile {
 public:
  // Prints the reason and returns null on failure. A file only grows, so processes that disagree
  // about its size cannot make each other fault.
  static std::unique_ptr<SharedFile> Map(const std::string& name, size_t bytes);

  SharedFile(std::string name, std::byte* data, size_t bytes);
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  std::byte* data() const { return data_; }

  // Removes the name. The memory goes when its last process unmaps it or dies.
  void Unlink() const;

 private:
  std::string name_;
  std::byte* data_;
  size_t bytes_;
};

}  // namespace ranktape::sim
