// Performs a program's file actions in a replay worker. It never touches a recorded path. Each path
// gets a stand-in in the replay's scratch folder, and the recorder is told which path that stands
// for, so the replay's tape and its faults see the original names.
//
// Writes use a pattern (data/file_pattern.h) from which a reader can tell that it got a torn file.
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

  // Call this with every action before the run. It adds up the bytes that are written or read
  // through each handle, because the pattern depends on the file's final size.
  void Prepare(const Action& action);
  void Perform(const Action& action, const Texts& texts);

  // Reads the whole file, through mmap if `maps`, and returns whether it is torn. A missing file is
  // not. This is the reader that a replay supplies for `read-during-write`.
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
  // Creates the stand-in for a file that the job found already there, unless it exists.
  void Provide(const std::string& path, uint64_t bytes) const;
  void Link(const std::string& path, const std::string& target) const;
  void Open(const Action& action, const std::string& path);
  void Write(OpenFile& file, uint64_t bytes, const std::string& path);
  // Returns whether the bytes show that the file is torn.
  bool Read(OpenFile& file, uint64_t bytes, const std::string& path);
  void RequireRoom(size_t bytes, const std::string& path);
  std::span<char> Buffer(uint64_t wanted);
  void Require(bool ok, const char* verb, const std::string& path) const;

  std::string folder_;
  const Coordinator& coordinator_;
  std::map<uint32_t, uint64_t> totals_;  // By handle: the bytes that Prepare counted.
  std::map<uint32_t, OpenFile> open_;
  std::map<TextId, uint64_t> generations_;
  std::vector<char> buffer_;
  uint64_t reserve_ = 0;  // How much of the disk must stay free.
};

}  // namespace ranktape
