// The bytes that a replay worker writes into files. A reader can tell from them alone whether it
// got one whole file, or a torn one: a file that is cut short, or mixed from two writes.
//
// A file repeats a label that spells out its size and its generation. Its last byte is a seal,
// which occurs nowhere else. So the start of a file never looks like a whole file, however short
// either is.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ranktape {

// Marks content that cannot be judged, such as appended bytes. A reader stops checking when it
// meets this byte.
inline constexpr char kUncheckedByte = '?';

struct FilePattern {
  uint64_t total = 0;       // The file's final size.
  uint64_t generation = 0;  // Tells one write of a path from the next.

  // Writes the file's bytes from `offset` on into `piece`, which must not reach past `total`.
  void Fill(uint64_t offset, std::span<char> piece) const;
};

// Checks what one reader reads. Give it the file's bytes in order, from the start.
class FileChecker {
 public:
  void Add(std::string_view piece);
  // Whether the bytes so far show a torn file. Pass `at_end` if the reader has reached the end of
  // the file, so that a missing seal counts too.
  bool IsTorn(bool at_end) const;

 private:
  enum class State : uint8_t { kInside, kSealed, kUnchecked, kTorn };

  State After(char byte);
  // Whether no further byte can change the answer.
  bool IsDecided() const { return state_ == State::kUnchecked || state_ == State::kTorn; }

  State state_ = State::kInside;
  uint64_t offset_ = 0;
  std::string label_;
};

}  // namespace ranktape
