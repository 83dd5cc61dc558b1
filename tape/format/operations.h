// The tables of operations (collectives, send and receive), data types and reductions. The text
// form, the blocking model, the recorder and the replay worker all take their facts about an
// operation from its row in `kOperations`. The header needs no library at run time, so the hooks
// inside a job can include it too.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ranktape {

// Whether row i of `table` is for the enumerator i, for all enumerators before kCount.
template <typename Row, size_t kRows, typename Enum>
constexpr bool HasRowForEach(const std::array<Row, kRows>& table, Enum Row::*key) {
  for (size_t i = 0; i < kRows; ++i) {
    if (table[i].*key != static_cast<Enum>(i)) return false;
  }
  return kRows == static_cast<size_t>(Enum::kCount);
}

// Operation, Dtype and Reduction are stored in tapes, and are numbered as in tape.capnp. So a new
// operation goes just before kCount. Their order means nothing else.
enum class Operation : uint16_t {
  kNone,
  kAllReduce,
  kBroadcast,
  kReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kGather,
  kScatter,
  kSend,
  kRecv,
  kBarrier,
  kCount,  // Not an operation: the number of operations.
};
enum class Dtype : uint16_t {
  kI8,
  kU8,
  kI32,
  kU32,
  kI64,
  kU64,
  kF16,
  kF32,
  kF64,
  kBf16,
  kF8E4M3,
  kF8E5M2,
};
enum class Reduction : uint16_t { kSum, kProd, kMax, kMin, kAvg, kCustom };

// What a call's `peer` stands for: nothing, the root of a collective, or the other end of a
// message.
enum class Peer : uint8_t { kNone, kRoot, kOther };

// The size of a call's input or output buffer, in blocks of `count` elements. kAll is one block for
// each member of the group, and "AtRoot" means that only the root has the buffer. For example, a
// gather's input is kOne and its output is kAllAtRoot.
enum class Blocks : uint8_t { kNone, kOne, kOneAtRoot, kAll, kAllAtRoot };

// Whether the buffer has a block for each member of the group, at least on the root.
constexpr bool HoldsAllBlocks(Blocks blocks) {
  return blocks == Blocks::kAll || blocks == Blocks::kAllAtRoot;
}

// One row of `kOperations`.
struct OperationInfo {
  Operation operation;
  std::string_view name;  // The word for it in text tapes, faults and reports.
  Peer peer = Peer::kNone;
  bool reduces = false;  // Whether it takes a reduction, such as sum.
  // Whether a member's call can finish only after every other member has begun its own. The
  // loader matches the hosts' clocks at such calls. The blocking model does not read it.
  bool needs_all_members = false;
  Blocks input = Blocks::kNone;
  Blocks output = Blocks::kNone;
  const char* function = "";  // NCCL's function.
  // The class in torch._C._distributed_c10d that has its options. Empty if PyTorch has none.
  const char* torch_options = "";
};

inline constexpr auto kOperations = std::to_array<OperationInfo>({
    {.operation = Operation::kNone, .name = ""},
    {.operation = Operation::kAllReduce,
     .name = "all_reduce",
     .reduces = true,
     .needs_all_members = true,
     .input = Blocks::kOne,
     .output = Blocks::kOne,
     .function = "ncclAllReduce",
     .torch_options = "AllreduceOptions"},
    {.operation = Operation::kBroadcast,
     .name = "broadcast",
     .peer = Peer::kRoot,
     .input = Blocks::kOneAtRoot,
     .output = Blocks::kOne,
     .function = "ncclBroadcast",
     .torch_options = "BroadcastOptions"},
    {.operation = Operation::kReduce,
     .name = "reduce",
     .peer = Peer::kRoot,
     .reduces = true,
     .input = Blocks::kOne,
     .output = Blocks::kOneAtRoot,
     .function = "ncclReduce",
     .torch_options = "ReduceOptions"},
    {.operation = Operation::kAllGather,
     .name = "all_gather",
     .needs_all_members = true,
     .input = Blocks::kOne,
     .output = Blocks::kAll,
     .function = "ncclAllGather",
     .torch_options = "AllgatherOptions"},
    {.operation = Operation::kReduceScatter,
     .name = "reduce_scatter",
     .reduces = true,
     .needs_all_members = true,
     .input = Blocks::kAll,
     .output = Blocks::kOne,
     .function = "ncclReduceScatter",
     .torch_options = "ReduceScatterOptions"},
    {.operation = Operation::kAllToAll,
     .name = "all_to_all",
     .input = Blocks::kAll,
     .output = Blocks::kAll,
     .function = "ncclAlltoAll",
     .torch_options = "AllToAllOptions"},
    {.operation = Operation::kGather,
     .name = "gather",
     .peer = Peer::kRoot,
     .input = Blocks::kOne,
     .output = Blocks::kAllAtRoot,
     .function = "ncclGather",
     .torch_options = "GatherOptions"},
    {.operation = Operation::kScatter,
     .name = "scatter",
     .peer = Peer::kRoot,
     .input = Blocks::kAllAtRoot,
     .output = Blocks::kOne,
     .function = "ncclScatter",
     .torch_options = "ScatterOptions"},
    {.operation = Operation::kSend,
     .name = "send",
     .peer = Peer::kOther,
     .input = Blocks::kOne,
     .function = "ncclSend"},
    {.operation = Operation::kRecv,
     .name = "recv",
     .peer = Peer::kOther,
     .output = Blocks::kOne,
     .function = "ncclRecv"},
    // NCCL has no barrier. It is only ever the outer name of a one-element all_reduce.
    {.operation = Operation::kBarrier, .name = "barrier", .torch_options = "BarrierOptions"},
});
static_assert(HasRowForEach(kOperations, &OperationInfo::operation),
              "kOperations needs one row for each Operation, in order");

static_assert(
    [] {
      for (const OperationInfo& info : kOperations) {
        if (info.reduces && HoldsAllBlocks(info.output)) return false;
      }
      return true;
    }(),
    "the worker's data patterns and the simulator reduce only into an output of one block");

struct DtypeInfo {
  std::string_view name;       // Such as "f32".
  std::string_view long_name;  // PyTorch's name, such as "float32".
  int bytes;
  int exponent_bits;  // 0 for an integer.
};

inline constexpr std::array<DtypeInfo, 12> kDtypes = {{
    {"i8", "int8", 1, 0},
    {"u8", "uint8", 1, 0},
    {"i32", "int32", 4, 0},
    {"u32", "uint32", 4, 0},
    {"i64", "int64", 8, 0},
    {"u64", "uint64", 8, 0},
    {"f16", "float16", 2, 5},
    {"f32", "float32", 4, 8},
    {"f64", "float64", 8, 11},
    {"bf16", "bfloat16", 2, 8},
    {"f8e4m3", "float8_e4m3fn", 1, 4},
    {"f8e5m2", "float8_e5m2", 1, 5},
}};

inline constexpr std::array<std::string_view, 6> kReductions = {"sum", "prod", "max",
                                                                "min", "avg",  "custom"};
static_assert(kDtypes.size() == static_cast<size_t>(Dtype::kF8E5M2) + 1);
static_assert(kReductions.size() == static_cast<size_t>(Reduction::kCustom) + 1);

constexpr const OperationInfo& Info(Operation op) { return kOperations[static_cast<size_t>(op)]; }
constexpr const DtypeInfo& Info(Dtype dtype) { return kDtypes[static_cast<size_t>(dtype)]; }
constexpr std::string_view Name(Reduction r) { return kReductions[static_cast<size_t>(r)]; }
constexpr bool IsPointToPoint(Operation op) { return Info(op).peer == Peer::kOther; }
// Whether a buffer has a block for each member, so that a framework can let their sizes differ.
constexpr bool MayBeUneven(Operation op) {
  return HoldsAllBlocks(Info(op).input) || HoldsAllBlocks(Info(op).output);
}
// Whether each member has a block for each other member, as in all_to_all. Such blocks commonly
// differ in size.
constexpr bool IsExchange(Operation op) {
  return Info(op).input == Blocks::kAll && Info(op).output == Blocks::kAll;
}
// Whether the operation has any buffer. One that has none, such as barrier, can only be a call's
// `outer` operation: the framework's name for it.
constexpr bool MovesData(Operation op) {
  return Info(op).input != Blocks::kNone || Info(op).output != Blocks::kNone;
}

// The operation with this name, such as "all_reduce". kNone if the table has none.
constexpr Operation OperationNamed(std::string_view name) {
  for (size_t i = 1; i < kOperations.size(); ++i) {
    if (kOperations[i].name == name) return static_cast<Operation>(i);
  }
  return Operation::kNone;
}

// How many blocks such a buffer has on one member.
constexpr int CountBlocks(Blocks blocks, int group_size, bool is_root) {
  switch (blocks) {
    case Blocks::kNone:
      return 0;
    case Blocks::kOne:
      return 1;
    case Blocks::kOneAtRoot:
      return is_root ? 1 : 0;
    case Blocks::kAll:
      return group_size;
    case Blocks::kAllAtRoot:
      return is_root ? group_size : 0;
  }
  return 0;
}

}  // namespace ranktape
