#include "recorder/pytorch/methods.h"

#include <algorithm>
#include <string_view>
#include <vector>

namespace ranktape::pytorch {
namespace {

struct Known {
  std::string_view name;
  Operation operation;
  int shaped_by;  // The parameter whose first tensor gives the shape.
};

// The names of several releases. Each class has only some of them.
constexpr auto kKnown = std::to_array<Known>({
    {"allreduce", Operation::kAllReduce, 0},
    {"allreduce_coalesced", Operation::kAllReduce, 0},
    {"allreduce_sparse", Operation::kAllReduce, 0},
    {"broadcast", Operation::kBroadcast, 0},
    {"reduce", Operation::kReduce, 0},
    {"allgather", Operation::kAllGather, 1},
    {"allgather_coalesced", Operation::kAllGather, 1},
    {"all_gather_single", Operation::kAllGather, 1},
    {"all_gather_single_coalesced", Operation::kAllGather, 1},
    {"_allgather_base", Operation::kAllGather, 1},
    {"allgather_into_tensor_coalesced", Operation::kAllGather, 1},
    {"reduce_scatter", Operation::kReduceScatter, 1},
    {"reduce_scatter_single", Operation::kReduceScatter, 1},
    {"reduce_scatter_single_coalesced", Operation::kReduceScatter, 1},
    {"_reduce_scatter_base", Operation::kReduceScatter, 1},
    {"reduce_scatter_tensor_coalesced", Operation::kReduceScatter, 1},
    {"alltoall", Operation::kAllToAll, 1},
    {"all_to_all_single", Operation::kAllToAll, 1},
    {"alltoall_base", Operation::kAllToAll, 1},
    {"gather", Operation::kGather, 1},
    {"gather_single", Operation::kGather, 1},
    // Only the root has inputs, and each is shaped like the output.
    {"scatter", Operation::kScatter, 0},
    {"send", Operation::kSend, 0},
    {"recv", Operation::kRecv, 0},
    {"recvAnysource", Operation::kRecv, 0},
    {"barrier", Operation::kBarrier, kNoParameter},
});

// `text` follows the opening parenthesis.
std::vector<std::string_view> SplitParameters(std::string_view text) {
  std::vector<std::string_view> parameters;
  int depth = 0;
  for (size_t begin = 0, i = 0; i < text.size(); ++i) {
    if (text[i] == '<') ++depth;
    if (text[i] == '>') --depth;
    if (depth == 0 && (text[i] == ',' || text[i] == ')')) {
      parameters.push_back(text.substr(begin, i - begin));
      begin = i + 2;
    }
  }
  return parameters;
}

bool FitsRegister(std::string_view type) {
  return type.ends_with('&') || type == "int" || type == "long" || type == "bool";
}

bool FindTensor(std::span<const std::string_view> parameters, int index, TensorParameter& found) {
  if (index == kNoParameter) return true;
  if (std::cmp_less_equal(parameters.size(), index)) return false;
  constexpr std::string_view kVector = "std::vector<";
  std::string_view type = parameters[index];
  for (; type.starts_with(kVector); ++found.list_depth) type.remove_prefix(kVector.size());
  found.index = index;
  return type.substr(0, type.find_first_of(",& ")) == "at::Tensor";
}

}  // namespace

std::optional<Method> Recognise(const VirtualFunction& function) {
  const std::string_view signature = function.signature;
  const size_t open = signature.find('(');
  if (open == std::string_view::npos) return std::nullopt;
  std::string_view name = signature.substr(0, open);
  name.remove_prefix(name.rfind(':') + 1);
  const auto known = std::ranges::find(kKnown, name, &Known::name);
  const std::vector<std::string_view> parameters = SplitParameters(signature.substr(open + 1));
  if (known == kKnown.end() || parameters.empty() || parameters.size() > Arguments().size() ||
      !std::ranges::all_of(parameters, FitsRegister)) {
    return std::nullopt;
  }

  Method method{.original = reinterpret_cast<Function>(*function.slot),
                .operation = known->operation,
                .is_coalesced = name.ends_with("_coalesced")};
  // Where the input has a block for each member and the output only one, the output is counted.
  const OperationInfo& info = Info(method.operation);
  const int counted_by =
      HoldsAllBlocks(info.input) && !HoldsAllBlocks(info.output) ? 0 : known->shaped_by;
  if (!FindTensor(parameters, known->shaped_by, method.shaped_by) ||
      !FindTensor(parameters, counted_by, method.counted_by)) {
    return std::nullopt;
  }
  for (int i = 0; i < std::ssize(method.tensors); ++i) {
    if (!FindTensor(parameters, i, method.tensors[i])) method.tensors[i] = {};
  }
  const int last = static_cast<int>(parameters.size()) - 1;
  if (IsPointToPoint(method.operation)) {
    const bool has_peer = name != "recvAnysource";
    if (last != (has_peer ? 2 : 1) || parameters[1] != "int" || parameters[last] != "int") {
      return std::nullopt;
    }
    method.peer = has_peer ? 1 : kNoParameter;
    method.tag = last;
    return method;
  }
  if (!parameters[last].ends_with("Options const&")) return std::nullopt;
  method.options = last;
  if (last == 4 && parameters[2].starts_with("std::vector<long") &&
      parameters[2] == parameters[3]) {
    method.splits = 2;
  }
  return method;
}

}  // namespace ranktape::pytorch
