#include "replayer/worker/data/file_pattern.h"

#include <algorithm>
#include <cstring>

namespace ranktape {
namespace {

constexpr char kSeal = '\n';
// A digit holds six bits above '@', which keeps it apart from the seal, from kUncheckedByte, and
// from the zeroes that a truncation leaves under another writer.
constexpr int kDigitBits = 6;
constexpr int kDigitMask = (1 << kDigitBits) - 1;
constexpr char kZeroDigit = '@';
constexpr size_t kTotalDigits = 9;  // Enough for kMaxBytes.
constexpr size_t kLabelBytes = 16;

bool IsDigit(char byte) { return (byte & ~kDigitMask) == kZeroDigit; }

std::string Spell(uint64_t value, size_t digits) {
  std::string text;
  for (; text.size() < digits; value >>= kDigitBits) {
    text.push_back(static_cast<char>(kZeroDigit | (value & kDigitMask)));
  }
  return text;
}

}  // namespace

void FilePattern::Fill(uint64_t offset, std::span<char> piece) const {
  const std::string label =
      Spell(total, kTotalDigits) + Spell(generation, kLabelBytes - kTotalDigits);
  size_t done = 0;
  for (; done < std::min(kLabelBytes, piece.size()); ++done) {
    piece[done] = label[(offset + done) % kLabelBytes];
  }
  for (; done < piece.size(); done *= 2) {
    std::memcpy(&piece[done], piece.data(), std::min(done, piece.size() - done));
  }
  if (!piece.empty() && offset + piece.size() == total) piece.back() = kSeal;
}

void FileChecker::Add(std::string_view piece) {
  for (size_t i = 0; i < piece.size() && !IsDecided(); ++i, ++offset_) {
    // Once a label's worth has passed, all that repeats it passes too. The last byte may be a seal.
    if (i == kLabelBytes && state_ == State::kInside) {
      const size_t middle = piece.size() - 1 - i;
      if (std::memcmp(piece.data(), &piece[i], middle) == 0) {
        i += middle;
        offset_ += middle;
      }
    }
    state_ = After(piece[i]);
  }
}

FileChecker::State FileChecker::After(char byte) {
  if (byte == kUncheckedByte) return State::kUnchecked;
  if (state_ == State::kSealed) return State::kTorn;
  if (byte == kSeal) {
    const size_t known = std::min(label_.size(), kTotalDigits);
    return label_.starts_with(Spell(offset_ + 1, known)) ? State::kSealed : State::kTorn;
  }
  if (!IsDigit(byte)) return State::kTorn;
  if (offset_ < kLabelBytes) label_.push_back(byte);
  return byte == label_[offset_ % kLabelBytes] ? State::kInside : State::kTorn;
}

bool FileChecker::IsTorn(bool at_end) const {
  return state_ == State::kTorn || (at_end && state_ == State::kInside);
}

}  // namespace ranktape
