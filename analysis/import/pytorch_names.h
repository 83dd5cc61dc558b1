// What PyTorch calls its operations and types, and how it writes tensors, ranks and stacks.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/import/value.h"
#include "tape/job/job.h"

namespace ranktape {

struct Tensors {
  uint64_t elements = 0;
  std::string shape;  // "[8,4]", if there is just one.
};
// From a list of shapes, or of lists of them.
Tensors ReadTensors(Value shapes);

struct NamedCall {
  Operation operation = Operation::kNone;
  bool is_gloo = false;
  bool ends_batch = false;  // It stands for the calls before it, which were launched together.
  int self = -1;            // Of a message, both within the group.
  int peer = -1;
};
// "nccl:_all_gather_base", "nccl:send 0->3", "ALLREDUCE"
NamedCall ReadCallName(std::string_view name);

// A call of that operation, with its size as NCCL counts it. `members` is 0 if unknown.
Action MakeCall(Operation operation, const Tensors& input, const Tensors& output,
                std::string_view dtype, int members, Texts& texts);

// From a list, or a text that holds one. Empty if it is cut short or holds anything else.
std::vector<Rank> ReadRankList(Value ranks);

// From a list of frames, innermost first.
std::string ReadStack(Value frames);

}  // namespace ranktape
