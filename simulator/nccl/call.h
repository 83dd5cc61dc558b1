// One collective, send or receive, as the job asked for it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ranktape::sim {

enum class CallKind : int32_t {
  kAllReduce,
  kReduce,
  kBroadcast,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kGather,
  kScatter,
  kSend,
  kRecv,
};

// How many pieces of `count` elements a buffer holds.
enum class Pieces { kNone, kOne, kPerRank };

struct CallShape {
  Pieces input;
  Pieces output;
  bool only_root_reads = false;
  bool only_root_writes = false;
  bool reduces = false;
};

// Every collective is the same exchange, steered by this table.
constexpr CallShape ShapeOf(CallKind kind) {
  using enum Pieces;
  switch (kind) {
    case CallKind::kAllReduce:
      return {.input = kOne, .output = kOne, .reduces = true};
    case CallKind::kReduce:
      return {.input = kOne, .output = kOne, .only_root_writes = true, .reduces = true};
    case CallKind::kBroadcast:
      return {.input = kOne, .output = kOne, .only_root_reads = true};
    case CallKind::kAllGather:
      return {.input = kOne, .output = kPerRank};
    case CallKind::kReduceScatter:
      return {.input = kPerRank, .output = kOne, .reduces = true};
    case CallKind::kAllToAll:
      return {.input = kPerRank, .output = kPerRank};
    case CallKind::kGather:
      return {.input = kOne, .output = kPerRank, .only_root_writes = true};
    case CallKind::kScatter:
      return {.input = kPerRank, .output = kOne, .only_root_reads = true};
    case CallKind::kSend:
      return {.input = kOne, .output = kNone};
    case CallKind::kRecv:
      return {.input = kNone, .output = kOne};
  }
  return {};
}

// The factor of a PreMulSum: an element of the call's type.
struct Factor {
  const void* on_device = nullptr;  // Read when the call runs. If null, `value` holds it.
  std::array<std::byte, 8> value{};
};

struct Reduction {
  int op = 0;  // A built-in ncclRedOp_t.
  bool premultiplied = false;
  Factor factor;
};

struct Call {
  CallKind kind;
  const std::byte* input;
  std::byte* output;
  size_t count;
  int type;      // An ncclDataType_t.
  int peer = 0;  // The root, or the other end of a send or receive.
  Reduction reduction;

  bool point_to_point() const { return kind == CallKind::kSend || kind == CallKind::kRecv; }
  size_t piece_bytes() const;
  // Zero for a buffer that this rank's call does not touch.
  size_t InputPieces(int rank, int ranks) const;
  size_t OutputPieces(int rank, int ranks) const;
};

}  // namespace ranktape::sim
