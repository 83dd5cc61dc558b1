#include "replayer/worker/data/call_pattern.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace ranktape {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are the low bytes of a word");

// In elements. A prime, so that data shifted by a power of two shows. Twice it fits in an int8.
constexpr uint64_t kPeriod = 61;
// Two mantissa bits hold the integers up to 8, and the even ones up to 16.
constexpr uint64_t kValuesInEightBitFloat = 7;

bool IsFloat(Dtype dtype) { return Info(dtype).exponent_bits != 0; }
int MantissaBits(Dtype dtype) { return 8 * Info(dtype).bytes - 1 - Info(dtype).exponent_bits; }
int LeastExponent(Dtype dtype) { return 2 - (1 << (Info(dtype).exponent_bits - 1)); }

uint64_t Mix(uint64_t state, uint64_t value) {
  state = (state ^ value) * 0x9e3779b97f4a7c15 + 1;
  return state ^ (state >> 29);
}

// An element of block `block` in the input of `source`, in a call that only moves data.
uint64_t Moved(const CallPattern& call, int source, int block, uint64_t phase) {
  uint64_t bits = Mix(1, static_cast<uint64_t>(call.dtype));
  bits = Mix(Mix(Mix(Mix(bits, source), block), phase), call.number >> 8);
  // Added and not mixed, so that nearby calls differ even in a single byte.
  return bits + call.number;
}

// What the members give to one element of a reduction.
struct Shares {
  int first_member;  // The next one gives `second`.
  double first;
  double second;
  double rest;
  double result;  // In a group of two or more.
};

Shares SharesOf(const CallPattern& call, int block, uint64_t phase) {
  const bool is_narrow = IsFloat(call.dtype) && Info(call.dtype).bytes == 1;
  const uint64_t values = is_narrow ? kValuesInEightBitFloat : kPeriod;
  const uint64_t place = call.number + phase + block;
  const int member = static_cast<int>(place % call.group_size);
  // Signed and unsigned types would otherwise look alike, and so would a sum and an average.
  const int shift = 5 * static_cast<int>(call.dtype) + (call.reduction == Reduction::kAvg ? 3 : 0);
  const auto x = static_cast<double>(1 + (place + shift) % values);
  const auto top = static_cast<double>(values + 1);
  switch (call.reduction) {
    case Reduction::kProd:
      return {member, x, 2, 1, 2 * x};
    case Reduction::kMax:
      return {member, x + 1, 1, 0, x + 1};
    case Reduction::kMin:
      return {member, x + 1, top, top, x + 1};
    case Reduction::kAvg:
      return {member, x, 1, 0, (x + 1) / call.group_size};
    default:
      return {member, x, 1, 0, x + 1};
  }
}

uint64_t InputElement(const CallPattern& call, int block, uint64_t phase) {
  if (!Info(call.operation).reduces) return Moved(call, call.member, block, phase);
  const Shares shares = SharesOf(call, block, phase);
  if (call.member == shares.first_member) return EncodeElement(call.dtype, shares.first);
  const bool is_second = call.member == (shares.first_member + 1) % call.group_size;
  return EncodeElement(call.dtype, is_second ? shares.second : shares.rest);
}

// Averages of floats round: NCCL rounds 1/n, then each share, then their sum.
bool IsNear(Dtype dtype, double value, double expected) {
  const double least_normal = std::ldexp(1, LeastExponent(dtype));
  return std::abs(value - expected) <=
         2 * std::ldexp(std::max(expected, least_normal), -MantissaBits(dtype));
}

bool IsOutputElement(const CallPattern& call, int block, uint64_t phase, const std::byte* element) {
  const OperationInfo& info = Info(call.operation);
  const size_t width = Info(call.dtype).bytes;
  // Where inputs have a block for each member, this member gets its own.
  const bool is_dealt = HoldsAllBlocks(info.input);
  const int source_block = is_dealt ? call.member : 0;
  uint64_t expected = 0;
  if (info.reduces) {
    const Shares shares = SharesOf(call, source_block, phase);
    const double result = call.group_size == 1 ? shares.first : shares.result;
    if (call.reduction == Reduction::kAvg && IsFloat(call.dtype)) {
      uint64_t bits = 0;
      std::memcpy(&bits, element, width);
      return IsNear(call.dtype, DecodeElement(call.dtype, bits), result);
    }
    expected = EncodeElement(call.dtype, result);
  } else {
    expected = Moved(call, info.output == Blocks::kOne ? call.peer : block, source_block, phase);
  }
  return std::memcmp(element, &expected, width) == 0;
}

// Calls visit(block, index of the first element in it, bytes) for each block that a piece touches.
template <typename Byte, typename Visit>
void ForEachBlock(const CallPattern& call, uint64_t offset, std::span<Byte> piece, Visit visit) {
  while (!piece.empty()) {
    const uint64_t within = offset % call.BlockBytes();
    const size_t size = std::min<uint64_t>(piece.size(), call.BlockBytes() - within);
    visit(static_cast<int>(offset / call.BlockBytes()), within / Info(call.dtype).bytes,
          piece.first(size));
    offset += size;
    piece = piece.subspan(size);
  }
}

}  // namespace

uint64_t EncodeElement(Dtype dtype, double value) {
  if (!IsFloat(dtype) || value == 0) return static_cast<uint64_t>(value);
  const int exponent = std::max(std::ilogb(value), LeastExponent(dtype));
  // The leading one of a normal number carries into the exponent's field.
  return (static_cast<uint64_t>(exponent - LeastExponent(dtype)) << MantissaBits(dtype)) +
         static_cast<uint64_t>(std::ldexp(value, MantissaBits(dtype) - exponent));
}

double DecodeElement(Dtype dtype, uint64_t bits) {
  if (!IsFloat(dtype)) return static_cast<double>(bits);
  // A sign bit reads as a huge exponent, which no check accepts.
  const uint64_t above_least = std::max<uint64_t>(bits >> MantissaBits(dtype), 1) - 1;
  return std::ldexp(static_cast<double>(bits - (above_least << MantissaBits(dtype))),
                    static_cast<int>(above_least) + LeastExponent(dtype) - MantissaBits(dtype));
}

void CallPattern::FillInput(uint64_t offset, std::span<std::byte> piece) const {
  const size_t width = Info(dtype).bytes;
  ForEachBlock(*this, offset, piece, [&](int block, uint64_t first, std::span<std::byte> bytes) {
    size_t done = 0;
    for (uint64_t i = 0; i < kPeriod && done < bytes.size(); ++i, done += width) {
      const uint64_t bits = InputElement(*this, block, (first + i) % kPeriod);
      std::memcpy(&bytes[done], &bits, width);
    }
    for (; done < bytes.size(); done *= 2) {
      std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
    }
  });
}

bool CallPattern::IsOutput(uint64_t offset, std::span<const std::byte> piece) const {
  const size_t width = Info(dtype).bytes;
  const size_t period = kPeriod * width;
  bool right = true;
  ForEachBlock(*this, offset, piece, [&](int block, uint64_t first, auto bytes) {
    // Data that repeats is right if its first period is. A rounded average need not repeat.
    const bool repeats = bytes.size() > period &&
                         std::memcmp(bytes.data(), &bytes[period], bytes.size() - period) == 0;
    const size_t elements = repeats ? kPeriod : bytes.size() / width;
    for (size_t i = 0; right && i < elements; ++i) {
      right = IsOutputElement(*this, block, (first + i) % kPeriod, &bytes[i * width]);
    }
  });
  return right;
}

}  // namespace ranktape
