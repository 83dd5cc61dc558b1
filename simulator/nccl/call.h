// Describes one call to the simulated NCCL: a collective, a send or a receive, with the arguments
// that the job passed.
//
// The simulator deliberately does not use ranktape's own table of operations
// (tape/format/operations.h). It is tested against the blocking model, and shared code would hide a
// mistake from both.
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

// The size of a buffer, in pieces of `count` elements. kPerRank is one piece for each rank of the
// communicator.
enum class Pieces { kNone, kOne, kPerRank };

// The buffers of a kind of call.
struct CallShape {
  Pieces input;
  Pieces output;
  bool only_root_reads = false;   // Only the root has an input, as in a broadcast.
  bool only_root_writes = false;  // Only the root has an output, as in a gather.
  bool reduces = false;
};

// collective.cc has one algorithm for all collectives, and takes their differences from here. It
// reduces only into an output of one piece.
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

// The factor of a reduction from ncclRedOpCreatePreMulSum. It is one element of the call's type.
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
  void* profiled = nullptr;  // The profiler's event for the making of the call.

  bool point_to_point() const { return kind == CallKind::kSend || kind == CallKind::kRecv; }
  size_t piece_bytes() const;
  // How many pieces each buffer has on `rank` of `ranks`. It is 0 for a buffer that the rank does
  // not use.
  size_t InputPieces(int rank, int ranks) const;
  size_t OutputPieces(int rank, int ranks) const;
};

}  // namespace ranktape::sim
