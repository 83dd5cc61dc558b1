// Writes a tape: a folder of numbered files that only ever grow, by whole frames. Each file starts
// by restating the ones before it, so that those can be dropped to keep the tape within its size.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>

#include "base/files.h"
#include "tape/format/chunk.h"
#include "tape/format/window.h"

namespace ranktape {

// For each rank. Below the least, a restatement would leave no room for history.
inline constexpr uint64_t kDefaultTapeSize = 256 << 20;
inline constexpr uint64_t kLeastTapeSize = 64 << 10;

// The error for a folder that holds another tape.
absl::Status TapeExists(const std::string& folder);
// Makes the folder, and those above it, unless it is there.
absl::Status MakeTapeFolder(const std::string& folder);

class TapeWriter {
 public:
  // `folder` must be new or empty: a tape is never overwritten. That is a BadInput, and any other
  // failure a CannotRun.
  static absl::StatusOr<TapeWriter> Create(const std::string& folder, const Header& header,
                                           uint64_t size_per_rank = kDefaultTapeSize);

  // After a failure it tries now and then to start a new file, and loses only older history.
  absl::Status Append(const Chunk& chunk) { return Append({&chunk, 1}); }
  // In few writes, since each may be slow.
  absl::Status Append(std::span<const Chunk> chunks);
  // Tries that now, if the newest records are not in the folder.
  absl::Status Recover();

 private:
  struct File {
    uint64_t number;
    uint64_t bytes;
  };

  TapeWriter(std::string folder, Header header, uint64_t size_per_rank);
  void AppendPiece(Chunk piece);
  void WriteFrames();
  bool IsFileFull() const;
  absl::Status StartFile();
  uint64_t Budget() const;
  void MakeRoom(uint64_t bytes);
  void DropOldest();

  std::string folder_;
  Header header_;  // The newest file's.
  uint64_t size_per_rank_;
  Window window_;
  std::deque<File> files_;
  Descriptor fd_;
  std::string frames_;                        // Not yet written.
  std::map<ProcessId, Window::Ids> defined_;  // In the newest file.
  uint64_t restated_bytes_ = 0;
  uint64_t records_ = 0;
  absl::Status failure_;
  uint64_t next_try_ = 0;
};

}  // namespace ranktape
