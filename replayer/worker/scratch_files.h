// Re-enacts file actions in the replay's own folder. No recorded path is ever touched: the recorder
// is only told which one each scratch file stands for.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "replayer/worker/coordinator.h"
#include "replayer/worker/data/file_pattern.h"
#include "tape/job/job.h"

namespace ranktape {

class ScratchFiles {
 public:
  explicit ScratchFiles(const Coordinator& coordinator)
      : folder_(coordinator.shared_folder() + "/files/"), coordinator_(coordinator) {}

  // Takes each action before the run, to learn how many bytes each open goes on to move.
  void Prepare(const Action& action);
  void Perform(const Action& action, const Texts& texts);

  // Reads all of a file, as another process would. One that is missing is not torn.
  bool FindsTorn(const std::string& path, bool maps);

 private:
  struct OpenFile {
    Descriptor fd;
    OpenMode mode = OpenMode::kRead;
    uint64_t offset = 0;
    FilePattern pattern;
    FileChecker checker;
    bool found_torn = false;
  };

  std::string ScratchPath(const std::string& path) const;
  void Provide(const std::string& path, uint64_t bytes) const;
  void Link(const std::string& path, const std::string& target) const;
  void Open(const Action& action, const std::string& path);
  void Write(OpenFile& file, uint64_t bytes, const std::string& path);
  // Returns whether the file proved torn.
  bool Read(OpenFile& file, uint64_t bytes, const std::string& path);
  void RequireRoom(size_t bytes, const std::string& path);
  std::span<char> Buffer(uint64_t wanted);
  void Require(bool ok, const char* verb, const std::string& path) const;

  std::string folder_;
  const Coordinator& coordinator_;
  std::map<uint32_t, uint64_t> totals_;  // By handle.
  std::map<uint32_t, OpenFile> open_;
  std::map<TextId, uint64_t> generations_;
  std::vector<char> buffer_;
  uint64_t reserve_ = 0;  // Of the disk, never to be used.
};

}  // namespace ranktape
