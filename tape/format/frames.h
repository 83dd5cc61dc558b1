// One file of a tape: compressed, checksummed messages, of which the first is the header.
#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <string>

#include "base/status.h"
#include "tape/format/chunk.h"

namespace ranktape {

std::string EventsPath(const std::string& folder, uint64_t number);

std::string EncodeFrame(const Header& header);
std::string EncodeFrame(const Chunk& chunk, uint64_t oldest_file = 0);

class FrameReader {
 public:
  // Reads up to the end of the header. A file that is not there gives a "not found" error, and
  // one that ends before that a "data loss" error.
  static absl::StatusOr<FrameReader> Open(std::string path);

  const Header& header() const { return header_; }
  uint64_t Size() const;
  // Reads on to the end of the file, or to where it was cut off.
  absl::Status ReadChunks(const std::function<void(const Chunk&)>& visit);
  // Reads a file that a later one goes on from, so that it must be whole.
  absl::Status ReadAll(const std::function<void(const Chunk&)>& visit);
  // Gives the result that ReadAll would, and stays where it is.
  absl::Status Check();
  // As the newest chunk that was read states it. 0 if none does.
  uint64_t oldest_file() const { return oldest_file_; }

 private:
  struct Close {
    void operator()(FILE* file) const { std::fclose(file); }
  };

  explicit FrameReader(std::string path) : path_(std::move(path)) {}
  // Returns false if no whole frame is left.
  template <typename Use>
  absl::StatusOr<bool> Next(const Use& use);
  absl::Status Damaged(const std::string& cause) const;
  bool Fill(void* data, size_t size) { return std::fread(data, 1, size, file_.get()) == size; }
  bool RestIsZero();

  std::string path_;
  std::unique_ptr<FILE, Close> file_;
  long offset_ = 0;
  uint64_t oldest_file_ = 0;
  Header header_;
};

}  // namespace ranktape
