// Writes a tape, or one supervisor's part of it, as a folder of numbered files.
//
// A file is only ever appended to, in whole frames (frames.h). So a reader can follow a live tape,
// and a crash costs at most the last frame. To keep the tape within its size, the writer starts a
// new file now and then, and deletes the oldest. Each file begins with a restatement of all earlier
// ones (window.h), so the tape can still be read from whichever file is the oldest left.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>

#include "base/files.h"
#include "tape/format/chunk.h"
#include "tape/format/window.h"

namespace ranktape {

// The default and the minimum of `--max-size`, in bytes for each rank. Below the minimum, the
// restatements would leave no room for new records.
inline constexpr uint64_t kDefaultTapeSize = 256 << 20;
inline constexpr uint64_t kLeastTapeSize = 64 << 10;

// The error for a folder that holds another tape.
absl::Status TapeExists(const std::string& folder);
// Creates the folder and its parents, unless it exists.
absl::Status MakeTapeFolder(const std::string& folder);

class TapeWriter {
 public:
  // Starts a tape. `folder` must be new or empty, because a tape is never overwritten. A folder
  // with files in it gives a BadInput error, and any other failure a CannotRun.
  static absl::StatusOr<TapeWriter> Create(const std::string& folder, const Header& header,
                                           uint64_t size_per_rank = kDefaultTapeSize);

  // Appends a chunk. If a write fails, for example on a full disk, the writer keeps the newest
  // records in memory and returns the error. Later calls try every two seconds to start a new file.
  // Once that works, only the older history is lost.
  absl::Status Append(const Chunk& chunk) { return Append({&chunk, 1}); }
  // Appends several chunks in as few writes as it can, since each write may be slow.
  absl::Status Append(std::span<const Chunk> chunks);
  // Tries at once to start a new file, if a write has failed or the newest file has been removed.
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
  Header header_;  // That of the newest file.
  uint64_t size_per_rank_;
  Window window_;
  std::deque<File> files_;
  Descriptor fd_;
  std::string frames_;                        // Encoded, and not yet written.
  std::map<ProcessId, Window::Ids> defined_;  // The definitions that the newest file has.
  uint64_t restated_bytes_ = 0;  // The size of the newest file's header and restatement.
  uint64_t records_ = 0;
  absl::Status failure_;
  uint64_t next_try_ = 0;
};

}  // namespace ranktape
