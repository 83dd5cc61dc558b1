// Translates PyTorch's notation into ranktape's: the names of operations and data types, and the
// way it writes shapes, lists of ranks and stacks. Dumps, traces and the watchdog's messages share
// it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/import/value.h"
#include "tape/job/job.h"

namespace ranktape {

// The inputs or the outputs of one call.
struct Tensors {
  uint64_t elements = 0;
  std::string shape;  // "[8,4]", if there is just one.
};
// Reads a list of shapes such as [[8, 4]], or a list of such lists.
Tensors ReadTensors(Value shapes);

// What PyTorch's name for a call says about it.
struct NamedCall {
  Operation operation = Operation::kNone;
  bool is_gloo = false;
  bool ends_batch = false;  // It stands for the calls before it, which were launched together.
  int self = -1;            // For a send or a receive: both ranks, within the group.
  int peer = -1;
};
// Reads a name such as "nccl:_all_gather_base", "nccl:send 0->3", "ALLREDUCE"
NamedCall ReadCallName(std::string_view name);

// A call of that operation, with its size as NCCL counts it. `members` is 0 if unknown.
Action MakeCall(Operation operation, const Tensors& input, const Tensors& output,
                std::string_view dtype, int members, Texts& texts);

// Reads a list of ranks, or a text such as "[0, 1]". Empty if it is cut short or holds anything
// else.
std::vector<Rank> ReadRankList(Value ranks);

// Turns PyTorch's list of frames, innermost first, into a stack with one frame on each line.
std::string ReadStack(Value frames);

}  // namespace ranktape
