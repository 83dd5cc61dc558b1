// What a replay writes into files, so that the content alone tells a whole file from a torn one.
//
// A file repeats a label that spells its size and generation. Its last byte is a seal that occurs
// nowhere else, so no whole file is the start of another, however short either is.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ranktape {

// Stands for content that cannot be judged, such as appended bytes. It ends a reader's checking.
inline constexpr char kUncheckedByte = '?';

struct FilePattern {
  uint64_t total = 0;
  uint64_t generation = 0;

  // The piece must lie within `total`.
  void Fill(uint64_t offset, std::span<char> piece) const;
};

// Follows one reader through a file, from its start.
class FileChecker {
 public:
  void Add(std::string_view piece);
  // `at_end`: the file holds no more than was added.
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
