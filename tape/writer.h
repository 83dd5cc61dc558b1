// Writes a tape: a folder whose events file only ever grows by whole, checksummed frames.
#pragma once

#include <string>

#include "tape/chunk.h"
#include "tape/files.h"

namespace ranktape {

class TapeWriter {
 public:
  // `folder` must be new or empty: a tape is never overwritten.
  static absl::StatusOr<TapeWriter> Create(const std::string& folder, const Header& header);

  absl::Status Append(const Chunk& chunk);

 private:
  TapeWriter(Descriptor fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}
  absl::Status Write(std::string_view bytes);

  Descriptor fd_;
  std::string path_;
  absl::Status failure_;  // After a short write, further frames would read as damage.
};

}  // namespace ranktape
